import numpy as np

from hepafed_simulation import pooled
from hepafed_simulation.simulate import assemble, rehearse
from tests.support.simulation import saved


def test_pooling_moves_no_patient_though_sites_share_ids(tmp_path):
    consortium = assemble(*saved(tmp_path))
    study, patients = consortium.proposal.study, consortium.patients
    sites, rows = pooled.split(study, patients), pooled.pool(study, patients)
    for cohort in ("fit", "tuning", "internal", "external"):
        apart = np.concatenate([own.of(cohort).row_hashes() for own in sites.values()])
        assert rows.of(cohort).row_hashes().tolist() == apart.tolist()
    assert len(rows.of("external")) == len(patients["d"])


def test_full_batches_give_the_federated_model(tmp_path):
    plain = ["model.dropout=0.0", "training.augmentation=0.0", "training.sampling_rate=1.0"]
    # With a cell size of 1 nothing is blurred, and pooled training never is.
    consortium = assemble(*saved(tmp_path), [*plain, "privacy.min_cell=1"])
    rows = pooled.pool(pooled.centralized(consortium.proposal.study), consortium.patients)
    models = pooled.train_pooled(rows), rehearse(consortium).bundle.model
    np.testing.assert_allclose(*(m.logits(rows, "ai-avb", "external") for m in models), atol=1e-3)


def test_the_pooled_study_has_no_noise_and_no_local_epochs(tmp_path):
    settings = ["privacy.epsilon=1", "privacy.noise=per-site", "training.local_epochs=2"]
    study = pooled.centralized(assemble(*saved(tmp_path), settings).proposal.study)
    assert (study.private, study.training.local_epochs) == (False, 0)
