"""A real consortium on loopback, made with the product's own commands. Benchmarks use it too."""

import json
import re
from collections import Counter
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import psutil
import safetensors.numpy
import tomli_w
from typer.testing import CliRunner

from hepafed.cli import app
from hepafed_client.daemon.folder import SiteFolder
from hepafed_client.site.ledger import Ledger
from hepafed_client.site.site import Site
from hepafed_server.conduct import conduct
from hepafed_server.coordinator.control import connected
from hepafed_server.coordinator.folder import Coordinator
from hepafed_server.coordinator.grid import SuperLinkGrid
from hepafed_server.transport.grid_link import GridLink
from hepafed_server.transport.journal import Journal
from hepafed_shared.arrays import split
from hepafed_shared.data.loading import load_site
from hepafed_shared.protocol.consortium.documents import read_proposal
from hepafed_shared.protocol.flower.identity import own_run
from hepafed_simulation.consortium import Consortium
from tests.support.direct import DirectLink
from tests.support.processes import Processes, hepafed, until
from tests.support.proxy import Proxy
from tests.support.studies import TINY_NETWORK, small_frame, small_study
from tests.support.wire import Wire, free_port

FLOWER_APP = Path(__file__).parents[2] / "deploy" / "flower-app"
NO_SIMULATION = "import sys; sys.modules['hepafed_simulation'] = None"


def small_exports(folder, sizes=(60, 50, 40, 40)):
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in small_frame(sizes).groupby("site"):
        rows.drop(columns="site").to_csv(folder / f"{name}.csv", index=False)
    return {path.stem: path for path in sorted(folder.glob("*.csv"))}


def small_study_file(path, **sections):
    document = small_study(**sections).model_dump(mode="json", exclude_none=True)
    path.write_text(tomli_w.dumps(document), encoding="utf-8")
    return path


def rounds(study, count, training=(), **sections):
    """A study file for a network, which takes one exchange a round."""
    own = {"rounds": count, "sampling_rate": 0.5, **dict(training)}
    return study(model=TINY_NETWORK, training=own, **sections)


def clock_ahead(flag):
    """Python for a coordinator whose certificates see a clock a year ahead, while `flag` exists."""
    return f"""
import datetime, os
from hepafed_server.coordinator import certificates, folder
class Ahead(datetime.datetime):
    @classmethod
    def now(cls, zone=None):
        return datetime.datetime.now(zone) + datetime.timedelta(365 * os.path.exists({str(flag)!r}))
certificates.datetime = folder.datetime = Ahead
"""


def release(version):
    """Python for a process of another release with the same protocol."""
    return f"import hepafed_shared.study.proposal as own; own.VERSION = {version!r}"


class Live(Processes):
    """Folders for a coordinator and its sites. No process runs until it is asked for.

    With `wired`, the sites reach the coordinator over `self.wire`, which can be cut. With
    `proxied`, that leads to `self.proxy`, which ends TLS as a hospital's web server would.
    """

    def __init__(self, root, exports, *, wired=False, proxied=False):
        super().__init__(root)
        self.port, self.exports, self.sites = free_port(), {}, {}
        self.proxy = Proxy(self.port, self.root / "lead") if proxied else None
        self.wire = Wire(self.proxy.port if proxied else self.port) if wired else None
        self._numbers = count()
        self.lead = self.root / "lead"
        address = f"localhost:{self.wire.port}" if wired else f"127.0.0.1:{self.port}"
        listen = f"127.0.0.1:{self.port}"
        hepafed("coordinator", "init", self.lead, "--address", address, "--listen", listen)
        self.coordinator, self.authority = Coordinator(self.lead), self.lead / "authority.crt"
        for name, data in exports.items():
            self.enrol(name, data)

    def __exit__(self, *error):
        super().__exit__(*error)
        for between in filter(None, [self.wire, self.proxy]):
            between.close()

    def new_site(self, name, data, *options, invitation=None):
        folder = self.root / f"site-{next(self._numbers)}"
        invitation = invitation or self.lead / "invitation.json"
        given = ["--name", name, "--data", data, "--invitation", invitation, "--device", "cpu"]
        hepafed("site", "init", folder, *given, *options)
        return SiteFolder(folder)

    def enrol(self, name, data):
        self.exports[name], self.sites[name] = data, self.new_site(name, data)
        hepafed("coordinator", "enroll", self.lead, self.sites[name].identity_file)
        return self.sites[name]

    def start_coordinator(self, **options):
        self.command("coordinator", "coordinator", "start", self.lead, **options)

    def start_site(self, name, **options):
        self.command(name, "site", "start", self.sites[name].path, **options)

    def start_stock_superlink(self):
        """Flower's own SuperLink in place of the coordinator's, with every site registered."""
        home, bundle = self.root / "flwr-lead", self.coordinator.bundle
        home.mkdir()
        connection = {"address": f"127.0.0.1:{self.port}", "root-certificates": str(self.authority)}
        (home / "config.toml").write_text(tomli_w.dumps({"superlink": {"own": connection}}))
        command = [
            *("flower-superlink", "--host", "127.0.0.1", "--port", self.port),
            *(
                "--ssl-ca-certfile",
                self.authority,
                "--ssl-certfile",
                bundle,
                "--ssl-keyfile",
                bundle,
            ),
            *("--enable-supernode-auth", "--database", home / "state.db"),
            "--disable-runtime-dependency-installation",
        ]
        self.spawn("coordinator", command, {"FLWR_HOME": str(home)})
        until(lambda: "Uvicorn running" in self.log("coordinator"), "the SuperLink")
        for site in self.coordinator.enrolled():
            (home / "node.pub").write_text(site.node_key)
            self.flwr("supernode", "register", home / "node.pub", "own")

    def flwr(self, *arguments):
        command = self.spawn("flwr", ["flwr", *arguments], {"FLWR_HOME": f"{self.root}/flwr-lead"})
        assert command.wait() == 0, self.log("flwr")
        del self.processes["flwr"]

    def start_flwr_run(self, proposal):
        paths = {"dir": self.lead, "proposal": proposal, "out": proposal.with_suffix("")}
        config = " ".join(f'{key}="{path}"' for key, path in paths.items())
        self.flwr("run", FLOWER_APP, "own", "--run-config", config)

    def start_stock_node(self, name):
        """Flower's own SuperNode on the site's folder, as the steward's guide has it."""
        folder = self.sites[name]
        command = [
            *("flower-supernode", "--superlink", folder.invitation().address),
            *("--root-certificates", self.authority, "--host", "127.0.0.1", "--port", free_port()),
            *("--auth-supernode-private-key", folder.private / "node.key", "--node-config"),
            f'sites="hepafed_client.daemon.node:open_site" site-dir="{folder.path}"',
        ]
        self.spawn(name, command, {"FLWR_HOME": str(self.root / f"flwr-{name}")})

    def start(self):
        self.start_coordinator()
        for name in self.sites:
            self.start_site(name)
        self.await_sites()
        return self

    def superlink(self):
        supervisor = psutil.Process(self.processes["coordinator"].pid)

        def alive():
            pids = re.findall(r"The SuperLink is process (\d+)", self.log("coordinator"))
            children = (p for p in supervisor.children() if str(p.pid) in pids)
            return [child for child in children if child.status() != "zombie"]

        return until(alive, "a SuperLink")[0]

    @contextmanager
    def disk_full(self, name, room=0):
        """No file of the process, or of its children, can be written past `room` bytes."""
        parent = psutil.Process(self.processes[name].pid)
        before = parent.rlimit(psutil.RLIMIT_FSIZE)

        def limit(size):
            with suppress(psutil.NoSuchProcess):
                parent.rlimit(psutil.RLIMIT_FSIZE, (size, before[1]))
                for child in parent.children():
                    child.rlimit(psutil.RLIMIT_FSIZE, (size, before[1]))

        limit(room)
        try:
            yield
        finally:
            limit(before[0])

    def status(self, side):
        """`status --json` of the lead or of a site's folder, with its exit code."""
        words = ["coordinator", "status", self.lead] if side == "lead" else ["site", "status", side]
        result = CliRunner().invoke(app, [*map(str, words), "--json"], catch_exceptions=False)
        return json.loads(result.output) | {"exit": result.exit_code}

    def state_of(self, proposal):
        return self.coordinator.run(read_proposal(proposal).fingerprint).state()

    def reach(self, proposal, exchange):
        until(lambda: self.exchange_of(proposal) >= exchange, f"exchange {exchange}", 900)

    def finish(self):
        assert self.processes["run"].wait(900) == 0, self.log("run")

    def waiting(self):
        state = self.coordinator.run_state()
        return state.waiting if state else {}

    @contextmanager
    def link(self):
        """A link to the sites, for sending them what no honest run would."""
        keys = {site.node_key_pem: site.name for site in self.coordinator.enrolled()}
        own_run({})
        with connected(self.coordinator.private) as control:
            yield GridLink(SuperLinkGrid(control), keys=keys)

    def connected(self):
        with connected(self.coordinator.private) as control:
            attendance = control.attendance()
        return {site.name for site in attendance.sites if site.connected} if attendance else set()

    def await_sites(self):
        def all_connected():
            for name, process in self.processes.items():
                assert name == "run" or process.poll() is None, self.log(name)
            return self.connected() >= set(self.sites)

        until(all_connected, "the sites", 900, every=0.2)

    def propose(self, study, *options, approvers=None):
        path = self.root / f"proposal-{next(self._numbers)}.json"
        hepafed("coordinator", "propose", self.lead, study, "--out", path, *options)
        roster = [member.name for member in read_proposal(path).roster]
        for name in roster if approvers is None else approvers:
            hepafed("site", "approve", self.sites[name].path, path, "--yes")
        return path

    def run_arguments(self, proposal):
        return ["coordinator", "run", self.lead, proposal, "--out", proposal.with_suffix("")]

    def start_run(self, proposal, *options):
        return self.command("run", *self.run_arguments(proposal), *options)

    def exchange_of(self, proposal):
        """The exchange that the proposal's run has reached, or -1."""
        state = self.coordinator.run_state()
        fingerprint = read_proposal(proposal).fingerprint
        return state.exchanges if state and state.fingerprint == fingerprint else -1

    def audit(self, name, proposal):
        with self.sites[name].ledger() as ledger:
            ledger.verify()
            entries = [entry.fields for entry in ledger.audit.entries()]
        fingerprint = read_proposal(proposal).fingerprint
        return [fields for fields in entries if fields["proposal"] == fingerprint]

    def differences_from_simulation(self, path):
        """How the finished run differs from an undisturbed one with the same secrets."""
        proposal, found = read_proposal(path), []
        names = [member.name for member in proposal.roster]
        patients = {name: load_site(proposal.study, self.exports[name]) for name in names}
        secrets = {name: self.sites[name].secret() for name in names}
        link = DirectLink(Consortium(proposal, patients, secrets, "cpu"))
        for name, secret in secrets.items():  # Not simulated ones, which never fill a sample up.
            data = lambda _, own=patients[name]: own  # noqa: E731
            link.sites[name] = Site(name, secret, Ledger(None, secret), data, device="cpu")
            link.sites[name].approve(proposal)
        weights = safetensors.numpy.save(
            split(conduct(proposal, link, Journal(None, "")).bundle)[1]
        )
        if (path.with_suffix("") / "model" / "weights.safetensors").read_bytes() != weights:
            found.append("the model differs")
        for name in names:
            simulated = [entry.fields for entry in link.sites[name].ledger.audit.entries()]
            real = self.audit(name, path)
            if _releases(real) != _releases(simulated):
                found.append(f"{name} released, or was charged, something else")
            if _redone(real):
                found.append(f"{name} was asked for a finished round again")
        return found


def _releases(entries):
    """Each answer's number, bytes and charges."""
    released = (fields for fields in entries if fields["event"] == "released")
    return Counter((f["sequence"], f["answer"], str(f["queries"])) for f in released)


def _redone(entries):
    """The repeated answers that were not of the site's latest message."""
    newest, repeats, found = -1, [], []
    for fields in [*entries, {"event": "released", "sequence": -1}]:
        if fields["event"] == "repeated":
            repeats.append(fields["sequence"])
        elif fields["event"] == "released":
            if repeats and (max(repeats) != newest or len(set(Counter(repeats).values())) > 1):
                found += repeats
            newest, repeats = fields["sequence"], []
    return found
