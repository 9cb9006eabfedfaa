import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from hepafed_shared.data.loading import load_sites
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.study.file import load_study
from hepafed_simulation.cohorts.decompensation.cohort import draw
from hepafed_simulation.cohorts.decompensation.history import DRUGS, ILLNESSES, PRIOR_LIVER
from hepafed_simulation.cohorts.decompensation.truth import CEILING
from hepafed_simulation.cohorts.decompensation.writing import write


def test_it_has_the_papers_size():
    sizes = np.bincount(draw().hospital)
    assert (len(sizes), sizes.sum()) == (30, 29_915)


def test_it_follows_the_papers_table_and_the_recorded_ceiling():
    cohorts = [draw(seed) for seed in range(8)]
    happens = np.vstack([cohort.fates.happens for cohort in cohorts])
    risks = np.vstack([cohort.fates.risks for cohort in cohorts])
    np.testing.assert_allclose(happens[:, :4].mean(0), [0.170, 0.212, 0.144, 0.009], rtol=0.08)
    assert (~happens[:, :4].any(1)).mean() == pytest.approx(0.689, abs=0.015)
    aucs = [roc_auc_score(*pair) for pair in zip(happens.T, risks.T, strict=True)]
    np.testing.assert_allclose(aucs, list(CEILING.values()), atol=0.01)


def test_every_hospitals_way_of_writing_reads_back_as_the_truth(tmp_path):
    write(tmp_path, seed=2, scale=0.03)
    study, cohort = load_study(tmp_path / "study.toml"), draw(2, 0.03)
    loaded = Patients.pooled(list(load_sites(study, tmp_path / "sites").values()))
    earlier = cohort.complications <= 0
    # Varices and the like are severe liver disease, and unspecified hepatitis is mild in ICD-9.
    plain = [name for name in (*ILLNESSES, *DRUGS) if name in study.columns and "liver" not in name]
    for name in plain:
        np.testing.assert_array_equal(loaded.values[name], cohort.history.has(name), name)
        np.testing.assert_allclose(loaded.values[f"{name}_years"], cohort.history.years(name))
    assert loaded.values["prior_liver"][cohort.history.has(*PRIOR_LIVER)].mean() > 0.97
    labels = loaded.labels.to_numpy()
    known = ~np.isnan(labels)
    np.testing.assert_array_equal(labels[known], cohort.fates.happens[known])
    assert not known[:, :4][earlier].any()
    assert 0.9 < known.mean() < 0.99


def test_the_same_seed_writes_the_same_bytes(tmp_path):
    for name in "ab":
        write(tmp_path / name, seed=1, scale=0.001)
    first, second = (
        [file.read_bytes() for file in sorted((tmp_path / name).rglob("*.csv"))] for name in "ab"
    )
    assert len(first) == 90
    assert first == second
