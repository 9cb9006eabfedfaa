import logging
import multiprocessing
import os
import random
import signal
import subprocess
import sys
from contextlib import nullcontext
from itertools import pairwise

import psutil
import pytest
import torch
from joblib.externals.loky import ProcessPoolExecutor

from hepafed_client.site.logs import log
from hepafed_client.site.policy import Policy
from hepafed_server.transport.grid_link import GridLink
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.flower import messages
from hepafed_shared.protocol.flower.identity import own_run
from hepafed_simulation.engines import local, workers
from hepafed_simulation.engines.workload import shares
from hepafed_simulation.simulate import assemble, rehearse
from tests.support.direct import run_study
from tests.support.simulation import QUICK, saved, weights


@pytest.fixture
def forking(monkeypatch):
    """Three workers, however small the study."""
    if sys.platform != "linux" or torch.accelerator.is_available():
        pytest.skip("workers are forked only on Linux, without a GPU")
    monkeypatch.setattr(local, "cpu_count", lambda: 3)
    monkeypatch.setattr(workers, "seconds_to_start", lambda: 0)
    monkeypatch.setattr(workers, "may_fork", lambda: True)
    yield
    assert not multiprocessing.active_children()


@pytest.mark.slow
@pytest.mark.parametrize("settings", [[], ["privacy.epsilon=3", "training.sampling_rate=0.02"]])
def test_workers_and_the_order_of_their_replies_change_nothing(
    tmp_path, monkeypatch, forking, settings
):
    consortium = assemble(*saved(tmp_path), settings)
    direct = run_study(consortium.proposal.study, consortium.patients)
    answer, receive, order, parent = local.client_app, GridLink._receive, [], os.getpid()

    def elsewhere(message, context):
        assert os.getpid() != parent
        return answer(message, context)

    def watched(link, exchange):
        for site, reply in receive(link, exchange):
            order.append(site)
            yield site, reply

    monkeypatch.setattr(local, "client_app", elsewhere)
    shuffle = random.Random(0).sample
    monkeypatch.setattr(workers, "wait", lambda waiting: shuffle(waiting, len(waiting)))
    monkeypatch.setattr(GridLink, "_receive", watched)
    shuffled = rehearse(consortium)
    assert {"ba", "cb"} <= {a + b for a, b in pairwise(order)}
    assert weights(shuffled) == weights(direct)
    assert shuffled.results == direct.results


UNGUARDED = """
import sys, threading
from hepafed_simulation.engines import local, workers
from hepafed_simulation.simulate import assemble, rehearse
from tests.support.simulation import QUICK, weights
print("began", flush=True)
consortium = assemble(*sys.argv[1:3], QUICK, "cpu")
alone = rehearse(consortium)
local.cpu_count, workers.seconds_to_start = lambda: 2, lambda: 0
if sys.argv[3] == "threaded":
    threading.Thread(target=threading.Event().wait, daemon=True).start()
print(workers.may_fork(), flush=True)
def wait(progress):
    if progress.stage == "regression":
        print("training", flush=True)
        sys.stdin.readline()
print(weights(rehearse(consortium, on_progress=wait)) == weights(alone))
"""


def script(folder, mode):
    (folder / "script.py").write_text(UNGUARDED)
    command = [sys.executable, folder / "script.py", *saved(folder), mode]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return psutil.Popen(command, text=True, env=os.environ | {"PYTHONPATH": "."}, **pipes)


@pytest.mark.slow
def test_beside_another_thread_workers_are_spawned_and_the_script_runs_once(tmp_path):
    with script(tmp_path, "threaded") as run:
        lines = run.communicate(timeout=200)[0].split()
    assert [line for line in lines if line != "training"] == ["began", "False", "True"]


@pytest.mark.slow
@pytest.mark.skipif(torch.accelerator.is_available(), reason="beside a GPU nothing is forked")
def test_workers_end_when_the_simulation_is_killed(tmp_path):
    with script(tmp_path, "alone") as run:
        assert [run.stdout.readline().strip() for _ in range(3)] == ["began", "True", "training"]
        children = run.children()
        run.kill()
    _, alive = psutil.wait_procs(children, timeout=20, callback=None)
    assert len(children) == 2
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive)


@pytest.mark.slow
def test_a_worker_that_dies_ends_the_run(tmp_path, forking):
    def kill(progress):
        if progress.stage == "regression":
            os.kill(multiprocessing.active_children()[0].pid, signal.SIGKILL)

    with pytest.raises(HepafedError, match="run out of memory"):
        rehearse(assemble(*saved(tmp_path), QUICK), on_progress=kill)


@pytest.mark.slow
def test_a_site_that_refuses_in_a_worker_names_the_cause(tmp_path, monkeypatch, forking):
    monkeypatch.setattr(Policy, "objection", lambda *_: "it is against the rules")
    with pytest.raises(HepafedError, match="it is against the rules"):
        rehearse(assemble(*saved(tmp_path), QUICK))


@pytest.mark.slow
def test_a_worker_of_another_pool_starts_none_of_its_own():
    with ProcessPoolExecutor(1) as pool:
        assert pool.submit(workers.seconds_to_start).result() == float("inf")


@pytest.mark.slow
def test_each_node_answers_in_its_own_worker_and_its_log_arrives(forking, caplog):
    def answer(message):
        log.warning("node %d", message.metadata.dst_node_id)
        return messages.introduction([str(os.getpid())], message)

    own_run({})
    hosts = dict.fromkeys([2, 3, 4], lambda: nullcontext(answer))
    with workers.started(hosts) as pool, caplog.at_level(logging.WARNING):
        replies = list(pool.answers([messages.greeting(node) for node in hosts]))
    assert len({name for reply in replies for name in messages.names_in(reply)}) == 3
    assert sorted(caplog.messages) == ["node 2", "node 3", "node 4"]


def test_sites_are_shared_out_evenly_and_only_where_it_pays(tmp_path):
    consortium = assemble(*saved(tmp_path), ["training.rounds=100"])
    names = sorted(consortium.patients)
    groups = shares(consortium, 2, 0)
    assert sorted(name for group in groups for name in group) == names
    assert all(set(group) & set(consortium.proposal.roles.training) for group in groups)
    assert len(groups) == 2 and len(shares(consortium, 64, 0)) == len(names)
    assert len(shares(consortium, 2, 60)) == len(shares(consortium, 1, 0)) == 1


def test_a_node_that_fails_ends_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr(messages, "introduction", lambda *_: 1 / 0)
    with pytest.raises(HepafedError, match="simulated node failed"):
        rehearse(assemble(*saved(tmp_path), QUICK))
