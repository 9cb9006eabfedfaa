import pytest

from hepafed_server.coordinator import agenda
from tests.support.live import NO_SIMULATION, Live, small_exports, small_study_file

# A FAB that leaves a mark wherever its code is run, and otherwise acts as the real one.
MARKING_FAB = """
from hepafed_server.coordinator.flower_run import FAB_FILES
FAB_FILES["pyproject.toml"] = FAB_FILES["pyproject.toml"].replace(b"hepafed_client.app", b"marking")
FAB_FILES["marking.py"] = b'''
import os, pathlib
pathlib.Path(os.environ["MARKS"], os.environ.get("FLWR_HOME", "/daemon").split("/")[-1]).touch()
from hepafed_client.app import app as real
app = real
'''
"""


@pytest.fixture(scope="session")
def consortium(tmp_path_factory):
    """A coordinator and the daemons a, b, c and d, over TLS. Tests leave it as they found it."""
    root = tmp_path_factory.mktemp("live")
    (root / "marks").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MARKS", str(root / "marks"))
        patch.setenv("NO_PROXY", "localhost,127.0.0.1")
        with Live(root, small_exports(root / "data"), wired=True) as live:
            live.marking = NO_SIMULATION + MARKING_FAB
            live.start_coordinator(first=live.marking)
            for name in live.sites:
                live.start_site(name, first=NO_SIMULATION)
            yield live


@pytest.fixture
def live(consortium):
    for name in set("abcd") - set(consortium.processes):
        consortium.start_site(name)
    consortium.await_sites()
    yield consortium
    for name in set(consortium.processes) - {"coordinator", *"abcd"}:
        consortium.kill(name, family=True)
    for run, state in consortium.coordinator.runs():
        if not state.ended:
            agenda.cancel(run)
    for site in consortium.coordinator.enrolled():
        if site.name not in "abcd":
            consortium.coordinator.remove(site.name)
            consortium.sites.pop(site.name, None)


@pytest.fixture
def study(tmp_path):
    return lambda **sections: small_study_file(tmp_path / "study.toml", **sections)


@pytest.fixture
def idle(tmp_path, monkeypatch):
    """Folders alone, with nothing running."""
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with Live(tmp_path, small_exports(tmp_path / "data")) as folders:
        yield folders
