"""Real Ray processes. This is also the contract test of the adapters to private modules."""

import ipaddress
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import uuid
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
import pytest

import hepafed
from hepafed_simulation.run_folder import UNFINISHED
from tests.support.processes import until
from tests.support.simulation import COMMAND, published, saved

pytestmark = pytest.mark.slow

pytest.importorskip("ray")
CHECKOUT = Path(__file__).parents[3]
ROUNDS = "training.rounds=12"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("study"))


@pytest.fixture(scope="module")
def expected(files):
    hepafed.simulate(*files, files[0].parent / "run", settings=[ROUNDS])
    return published(files[0].parent / "run")


@pytest.fixture
def environment(tmp_path):
    """None of Flower's or Ray's switches, an empty home, and a mark that descendants inherit."""
    plain = {k: v for k, v in os.environ.items() if not k.startswith(("FLWR_", "RAY_"))}
    path = os.pathsep.join([str(Path(sys.executable).parent), plain["PATH"]])
    # Else Ray's workers write their titles over the environment that holds the mark.
    own = {"HOME": str(tmp_path), "PATH": path, "TEST_MARK": uuid.uuid4().hex, "SPT_NOENV": "1"}
    yield plain | own
    for process in descendants(own):
        process.kill()


def descendants(environment):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("TEST_MARK") == environment["TEST_MARK"]:
                found.append(process)
    return found


def simulating(files, out):
    options = ["--data", files[1], "--out", out, "--set", ROUNDS, "--engine", "flower"]
    return [*COMMAND, "simulate", files[0], *options]


def test_an_interrupted_run_resumes_to_the_local_engines_bits_and_stays_on_loopback(
    files, expected, environment, tmp_path
):
    out, trace = tmp_path / "run", tmp_path / "trace"
    # A suite that was started in the background ignores SIGINT, and its children would too.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(simulating(files, out), env=environment, preexec_fn=heed) as first:
        until(
            lambda: any(j.stat().st_size > 80_000 for j in out.glob(f"{UNFINISHED}/*.journal*")),
            "progress",
        )
        first.send_signal(signal.SIGINT)
    assert first.returncode == 130
    assert not (out / "results.json").exists()
    until(lambda: not descendants(environment), "its processes to end")

    watch = ["strace", "-fqq", "--seccomp-bpf", "-s0", "-etrace=connect,bind,sendto", "-o", trace]
    watch = watch if shutil.which("strace") else []
    subprocess.run([*watch, *simulating(files, out)], env=environment, check=True, timeout=300)
    assert published(out) == expected
    until(lambda: not descendants(environment), "its processes to end")
    if watch:
        found = re.findall(r'(?:inet_addr\(|AF_INET6, )"(?:::ffff:)?(.*?)"', trace.read_text())
        assert {ipaddress.ip_address(address).is_loopback for address in found} == {True}


def test_flwr_run_deals_the_sites_to_two_nodes(files, expected, environment, tmp_path):
    app, out = tmp_path / "app", tmp_path / "run"
    app.mkdir()
    for name in ("pyproject.toml", "LICENSE"):
        shutil.copy(CHECKOUT / name, app)
    config = f"study='{files[0]}' data='{files[1]}' out='{out}' set='{ROUNDS}'"
    own = {"FLWR_DISABLE_UPDATE_CHECK": "1"}
    # Ports of its own, or it would join a SuperLink that is already running here.
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        own["FLWR_LOCAL_SUPERLINK_HTTP_API_PORT"] = str(a.getsockname()[1])
        own["FLWR_LOCAL_CONTROL_API_PORT"] = str(b.getsockname()[1])
    command = ["flwr", "run", app, "--stream", "--run-config", config]
    subprocess.run(command, env=environment | own, check=True, timeout=300)
    assert published(out) == expected
    assert {p.environ()["FLWR_TELEMETRY_ENABLED"] for p in descendants(environment)} == {"0"}
