import pytest

from hepafed.console.lead.console import lead_console
from hepafed.console.site.console import site_console
from hepafed_shared.protocol.consortium.documents import read_proposal
from tests.support.consoles import LONG_NAME, Visitor, awkward_export, deliver
from tests.support.live import Live, small_exports, small_study_file

BILIRUBIN = {"type": "number", "range": [1, 1000], "unit": "umol/L", "log": True}


@pytest.fixture
def folders(tmp_path, monkeypatch):
    """A coordinator, the sites a and b, and one whose export needs a mapping. Nothing runs."""
    monkeypatch.setenv("NO_PROXY", "localhost,127.0.0.1")
    exports = small_exports(tmp_path / "data", (60, 50))
    exports[LONG_NAME] = awkward_export(tmp_path / "data" / "xijing.csv")
    with Live(tmp_path, exports) as live:
        yield live


@pytest.fixture
def study(tmp_path):
    def written(**sections):
        sections["variables"] = {"bilirubin": BILIRUBIN} | sections.get("variables", {})
        return small_study_file(tmp_path / "study.toml", **sections)

    return written


@pytest.fixture
def offer(folders, study):
    """Proposes a study to every site, and gives the address of its page."""

    def offered(*options, **sections):
        proposal = read_proposal(folders.propose(study(**sections), *options, approvers=[]))
        for site in folders.sites.values():
            deliver(folders.coordinator, site)
        return f"/proposals/{proposal.fingerprint}"

    return offered


@pytest.fixture
def steward(folders):
    return lambda name="a": Visitor(site_console(folders.sites[name]))


@pytest.fixture
def lead(folders):
    return Visitor(lead_console(folders.coordinator))
