"""Queries: what a site computes from its rows, and how far one patient can move it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hepafed_shared.arrays import Floats, Frozen
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.proposal import Sites
from hepafed_shared.study.schema import Study


@dataclass(frozen=True)
class RandomSource:
    """The randomness that a site grants one query."""

    random: np.random.Generator
    noised: Callable[[Floats], Floats]
    """Adds one step's noise, for a release of several local steps. Others leave it alone."""
    timed: bool = True
    """Whether anyone could time the answer. No one can in a simulation."""


class Query(Frozen, ABC):
    """A function from a site's rows to a vector, of which the coordinator learns only the sum.

    The fields come from the coordinator, so no method may trust them: the sensitivity must hold
    for any values, and whether `answer` raises must not depend on the rows.
    """

    @abstractmethod
    def size(self, study: Study) -> int:
        """The length of the answer."""

    @abstractmethod
    def sensitivity(self, study: Study) -> float:
        """The most that adding or removing one patient moves the answer, in L2 norm."""

    @abstractmethod
    def answer(self, rows: Rows, source: RandomSource) -> Floats: ...

    def blur(self, study: Study, answer: Floats) -> Floats | None:
        """The deviation of the noise that each word of the sum gets without differential privacy.

        It is for words whose patients cannot be counted first, and may be a lone one. Make it as
        large as one patient's term in the word.
        """
        return None

    def limits(self, study: Study) -> Floats | None:
        """Without differential privacy, the most that a site puts into each of the last words.

        It is for a long answer in which no one knows how large a patient's term may be. Those
        words are blurred by as much as their limits, and `blur` covers only the words before them.
        """
        return None

    def alone(self, rows: Rows) -> Floats | None:
        """The answer where too few sites are asked for the sum to hide it.

        Each cell must obey the cell rule by itself. None withholds the answer.
        """
        return None


class Statistic(Query):
    """A query without randomness."""

    @abstractmethod
    def tally(self, rows: Rows) -> Floats: ...

    def answer(self, rows: Rows, source: RandomSource) -> Floats:
        return self.tally(rows)


@dataclass(frozen=True)
class Sum:
    """All that the coordinator learns from a query."""

    values: Floats
    sites: Sites
    noise: float = 0.0
    """The standard deviation of the noise in each value; 0 without differential privacy."""
    withheld: int = 0
    """How many of the sites withheld their answer under the cell rule."""
