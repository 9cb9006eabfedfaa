import pytest
from sklearn.metrics import roc_auc_score

from hepafed_shared.data.loading import load_sites
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.study.clinical.eligibility import ELIGIBLE, first_failed
from hepafed_shared.study.file import load_study
from hepafed_simulation.cohorts import COHORTS
from hepafed_simulation.cohorts.avb.cohort import draw, preset
from hepafed_simulation.cohorts.avb.truth import CEILING


def test_the_files_hold_the_papers_hospitals(tmp_path):
    COHORTS["avb"](tmp_path, 3, 1.0)
    study = load_study(tmp_path / "study.toml")
    sites = load_sites(study, tmp_path / "sites")
    ligated = {name: site.included.sum() for name, site in sites.items()}
    stented = [n for site in sites.values() if (n := site.treated.sum())]
    assert (len(sites), max(ligated.values()), sum(ligated.values())) == (30, 835, 835 + 392)
    assert (len(stented), sum(stented)) == (6, 1863)
    assert sum(ligated[name] for name in study.validation.held_out) == 196
    assert study.synthetic and len(study.inputs) == 22 and len(study.validation.held_out) == 10
    assert all((first_failed(study, site.values) == ELIGIBLE).all() for site in sites.values())
    for name, drawn in draw(3).patients().items():
        assert drawn.fingerprint() == sites[name].fingerprint()


def test_rates_and_ceilings_are_near_the_papers():
    cohort = draw(seed=20, scale=15)
    patients = Patients.pooled(list(cohort.patients().values()))
    for outcome, rate, auc in (
        ("failure_6w", 0.126, 0.814),
        ("death_1y", 0.182, 0.889),
        ("icu", 0.223, 0.812),
    ):
        labels = patients.labels[outcome]
        known = (patients.included & labels.notna()).to_numpy()
        assert labels[known].mean() == pytest.approx(rate, abs=0.015)
        measured = roc_auc_score(labels[known], cohort.risks[outcome][known])
        assert measured == pytest.approx(CEILING[outcome], abs=0.012)
        assert cohort.risks[outcome][known].mean() == pytest.approx(labels[known].mean(), abs=0.01)
        assert CEILING[outcome] == pytest.approx(auc, abs=0.01)


def test_screened_patients_come_on_top_of_the_eligible():
    everyone = Patients.pooled(list(draw(screened=True).patients().values()))
    excluded = (first_failed(preset(), everyone.values) != ELIGIBLE).sum()
    assert excluded > 10
    assert len(everyone) - excluded == pytest.approx(1227 + 1863, abs=3)  # A score may be unknown.


def test_a_tiny_scale_keeps_every_hospital_and_a_bad_one_is_refused():
    assert len(draw(scale=0.01).exports()) == 30
    for scale in (0, float("nan"), 1e9):
        with pytest.raises(HepafedError, match="scale"):
            draw(scale=scale)
