"""The synthetic AVB cohort's event rates, and the best AUC that any model could reach on it."""

import numpy as np
from sklearn.metrics import roc_auc_score

from hepafed_shared.protocol.patients import Patients
from hepafed_simulation.cohorts.avb.cohort import draw

cohorts = [draw(seed, scale=10) for seed in range(1, 11)]
patients = Patients.pooled([site for cohort in cohorts for site in cohort.patients().values()])
for outcome, labels in patients.labels.items():
    risks = np.concatenate([cohort.risks[outcome] for cohort in cohorts])
    known = patients.included & labels.notna()
    print(
        f"{outcome}: {known.sum():,} EVL+PT patients, rate {labels[known].mean():.3f} "
        f"(p-TIPS {labels[~patients.included].mean():.3f}), "
        f"AUC of the true risks {roc_auc_score(labels[known], risks[known]):.3f}"
    )
