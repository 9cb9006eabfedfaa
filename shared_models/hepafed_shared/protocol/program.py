"""Study programs: generators that yield the queries of one exchange and receive their sums.

A program is deterministic given its sums, so replaying a journal resumes it.

    def mean_age(plan):
        total = yield from plan.ask("ages", AgeTotal())
        return total.values[0] / total.values[1]
"""

import math
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from hepafed_shared.protocol.query import Query, Sum
from hepafed_shared.study.proposal import Sites

T = TypeVar("T")
U = TypeVar("U")
K = TypeVar("K")
LossCurves = dict[str, dict[int, float]]
"""Mean losses by round, under each line's name."""


@dataclass(frozen=True)
class Ask:
    release: str
    query: Query
    sites: Sites
    most_patients: float = math.inf
    """A bound on the patients behind the sum, where the program has one. It saves bits."""
    share: float = 1.0
    """Of the budget of the pooled releases. Any other query's is 1."""
    losses: LossCurves | None = None
    """The training curve so far, for the lead to watch. It holds only what the report will show."""


Program = Generator[list[Ask], list[Sum], T]


def drive(program: Program[T], answer: Callable[[list[Ask]], list[Sum]]) -> T:
    """Runs a program to its result. `answer` gives the sums of each exchange that asks anything."""
    sums: Any = None
    while True:
        try:
            asks = program.send(sums)
        except StopIteration as end:
            result: T = end.value
            return result
        sums = answer(asks) if asks else []


def together(programs: Mapping[K, Program[T]]) -> Program[dict[K, T]]:
    """Runs programs side by side, so that their queries share exchanges."""
    results: dict[K, T] = {}
    inbox: dict[K, Any] = dict.fromkeys(programs)
    while True:
        asked: dict[K, list[Ask]] = {}
        for key, sums in inbox.items():
            try:
                asked[key] = programs[key].send(sums)
            except StopIteration as end:
                results[key] = end.value
        if not asked:
            return {key: results[key] for key in programs}
        answers = iter((yield [ask for asks in asked.values() for ask in asks]))
        inbox = {key: [next(answers) for _ in asks] for key, asks in asked.items()}


def both(first: Program[T], second: Program[U]) -> Program[tuple[T, U]]:
    """`together`, for two programs with results of different types."""
    results: dict[int, Any] = yield from together({0: first, 1: second})
    return results[0], results[1]


def known(value: T) -> Program[T]:
    """A program that asks nothing."""
    yield from ()
    return value
