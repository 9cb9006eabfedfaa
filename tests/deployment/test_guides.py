"""The lead's and the steward's guides, command by command, and the local consortium's script."""

import re
import shlex
import shutil
from contextlib import chdir
from pathlib import Path

import pytest

from tests.support.live import small_exports
from tests.support.processes import LOCAL, Processes, hepafed, until
from tests.support.wire import free_port

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


class Guide:
    def __init__(self, name):
        blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / name).read_text(), re.DOTALL)
        self.unused = "".join(blocks).splitlines()

    def next(self, verb):
        """The guide's next command, which must be the one that the story has come to."""
        line = self.unused.pop(0)
        assert line.split()[2] == verb
        return line


def typed(line, home):
    with chdir(home):
        words = [w for word in shlex.split(line) for w in sorted(Path().glob(word)) or [word]]
        return hepafed(*words[1:], typed="y\n")


def test_the_guides_lead_from_nothing_to_a_report(tmp_path, study, monkeypatch):
    monkeypatch.setenv("NO_PROXY", LOCAL["NO_PROXY"])
    lead, steward, desk = Guide("lead.md"), Guide("steward.md"), tmp_path / "lead"
    (desk / "identities").mkdir(parents=True)
    shutil.copy(study(), desk)
    homes = {name: tmp_path / name for name in ("Leeds", "Padua", "西安")}
    exports = small_exports(tmp_path / "exports").values()

    def everyone(verb):
        line = steward.next(verb)
        return [typed(line.replace("Leeds", name), home) for name, home in homes.items()]

    def post(file):
        for home in homes.values():
            shutil.copy(desk / file, home)

    def collect():
        for name, home in homes.items():
            shutil.copy(home / "site/identity.json", desk / f"identities/{name.lower()}.json")

    for home, export in zip(homes.values(), exports, strict=False):
        home.mkdir()
        shutil.copy(export, home / "export.csv")
    typed(lead.next("init").replace("study.example.org:8443", f"localhost:{free_port()}"), desk)
    post("consortium/invitation.json")
    everyone("init")
    with Processes(tmp_path) as services:
        line = steward.next("start")
        for name, home in homes.items():
            with chdir(home):
                services.command(name, *line.split()[1:])
        everyone("identity")
        collect()
        typed(lead.next("enroll"), desk)
        with chdir(desk):
            services.command("coordinator", *lead.next("start").split()[1:])
        typed(lead.next("propose"), desk)
        until(lambda: "is running" in hepafed("coordinator", "status", desk / "consortium"), "it")
        everyone("approve")
        typed(lead.next("run"), desk)
        assert (desk / "results/report.html").exists()
        assert "3 of 3 enrolled sites are connected" in typed(lead.next("status"), desk)
        for verb, expected in (
            ("status", "finished"),
            ("ledger", "without differential privacy"),
            ("audit", "The log is intact"),
        ):
            assert all(expected in shown for shown in everyone(verb))
        hepafed("coordinator", "propose", desk / "consortium", desk / "study.toml")
        for home in homes.values():
            hepafed("site", "approve", home / "site", "--yes")
        assert all("Revoked" in shown for shown in everyone("revoke"))
        assert all("localhost" in shown for shown in everyone("trust"))
        for name in (*homes, "coordinator"):
            services.processes[name].terminate()
            assert services.processes[name].wait(60) == 0
    everyone("rekey")
    collect()
    for verb in ("enroll", "remove", "rekey", "prune"):
        typed(lead.next(verb), desk)
    assert lead.unused == steward.unused == []


def test_the_script_runs_a_local_consortium_and_leaves_nothing_running(tmp_path, study):
    small_exports(tmp_path / "my sites", (40, 40, 40))
    arguments = [study(), tmp_path / "my sites", tmp_path / "out", "--set", "training.rounds=2"]
    with Processes(tmp_path) as own:
        command = [ROOT / "deploy/local-consortium.sh", *arguments]
        assert own.spawn("script", command, {"PORT": str(free_port())}).wait(600) == 0, own.log(
            "script"
        )
    assert (tmp_path / "out/results/model").is_dir()
    assert "is not running" in hepafed("coordinator", "status", tmp_path / "out/coordinator")
