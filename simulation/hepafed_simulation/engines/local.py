"""The default engine: a Flower Grid in this process, with a node of some sites on each core."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

from flwr.app import Context, Message, RecordDict
from joblib import cpu_count

from hepafed_client.app import app as client_app
from hepafed_client.site.site import choose_device
from hepafed_server.app import Job
from hepafed_server.app import app as server_app
from hepafed_server.conduct import Completed
from hepafed_shared.protocol.flower import handover
from hepafed_shared.protocol.flower.grid import PlainGrid
from hepafed_shared.protocol.flower.identity import own_run, stamp
from hepafed_simulation.consortium import Consortium
from hepafed_simulation.engines import workers
from hepafed_simulation.engines.workload import shares

Answer = Callable[[Sequence[Message]], Iterator[Message]]
"""Gives the reply to each message, in any order."""


class LocalGrid(PlainGrid):
    def __init__(self, nodes: Iterable[int], answer: Answer) -> None:
        self._nodes, self._answer = list(nodes), answer
        self._inbox: dict[str, Message] = {}
        self._ids = map(str, itertools.count(1))

    def get_node_ids(self) -> Iterable[int]:
        return self._nodes

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        pushed = {next(self._ids): message for message in messages}
        for message_id, message in pushed.items():
            stamp(message, message_id)
        self._inbox |= pushed
        return list(pushed)

    def pull_messages(self, message_ids: Iterable[str]) -> Iterator[Message]:
        return self._answer([self._inbox.pop(id_) for id_ in message_ids if id_ in self._inbox])


def run(consortium: Consortium, job: Job) -> None:
    on_cpu = choose_device(consortium.device) == "cpu"  # Sites that share a GPU take turns on it.
    groups = shares(consortium, cpu_count() if on_cpu else 1, workers.seconds_to_start())
    completed: list[Completed] = []  # Handed on once the sites have given back their memory.
    with ExitStack() as stack:
        offer = handover.offered(replace(job, on_completed=completed.append))
        flower_run, context = own_run({handover.JOB: stack.enter_context(offer)})
        hosts = {
            node: partial(
                _hosted,
                replace(consortium, patients={n: consortium.patients[n] for n in group}),
                node,
            )
            for node, group in enumerate(groups, context.node_id + 1)
        }
        if len(hosts) == 1:
            (host,) = hosts.values()
            answer: Answer = partial(map, stack.enter_context(host()))
        else:
            answer = stack.enter_context(workers.started(hosts)).answers
        grid = LocalGrid(hosts, answer)
        grid.set_run(flower_run)
        server_app(grid, context)
    job.on_completed(*completed)


@contextmanager
def _hosted(consortium: Consortium, node: int) -> Iterator[Callable[[Message], Message]]:
    """The ClientApp, on a node of the sites whose patients are at hand.

    It names the run again, since a spawned worker starts without Flower's ids.
    """
    run_id = own_run({})[0].run_id
    with handover.offered({name: consortium.site(name) for name in consortium.patients}) as sites:
        context = Context(run_id, node, {handover.SITES: sites}, RecordDict(), {})
        yield lambda message: client_app(message, context)
