from pathlib import Path

import pytest

from hepafed_shared.data import checking
from hepafed_shared.errors import HepafedError
from hepafed_shared.study.file import load_study
from hepafed_shared.study.proposal import Roles
from tests.support.processes import hepafed

ROOT = Path(__file__).parents[2]
STUDIES = [
    *(path for path in sorted(ROOT.glob("examples/*.toml")) if "mapping" not in path.name),
    *sorted(ROOT.glob("simulation/*/cohorts/*/study.toml")),
]


@pytest.mark.parametrize("file", STUDIES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_made_up_patients_fit_their_study(file, tmp_path):
    hepafed("invent", file, "--out", tmp_path / "sites")
    found = checking.check(study := load_study(file), tmp_path / "sites")
    assert found.problems == []
    assert len(Roles.assign(study, list(found.sites)).held_out) == len(study.validation.held_out)
    for outcome in study.targets:
        assert sum((site.labels[outcome] == 1).sum() for site in found.sites.values()) >= 5


def test_a_folder_that_exists_is_left_alone(tmp_path):
    with pytest.raises(HepafedError, match="may hold real patients"):
        hepafed("invent", STUDIES[0], "--out", tmp_path)
