"""From an input's pooled counts to its summary. Here small groups are merged, before any fit."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from hepafed_shared.arrays import Floats, Ints
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.disclosure.sizing import merged_levels
from hepafed_shared.protocol.preprocessing import (
    WIDEST,
    CategorySummary,
    NumberSummary,
    to_model_scale,
)
from hepafed_shared.stats.quantiles import Histogram
from hepafed_shared.study.columns import Number
from hepafed_shared.study.schema import Study

FEWEST_FLAGGED = 20
"""With fewer patients who lack an input, the lack gets no weight of its own."""
_KNOT_COLUMNS = 300
"""With many numbers each has fewer knots, since a Hessian grows with the square of the columns."""


@dataclass(frozen=True)
class Summarizer:
    """Each method gives None for an input that the models cannot use."""

    study: Study
    patients: float
    noise: float
    """The deviation of the privacy noise in each count."""
    numbers: int

    @cached_property
    def _gate(self) -> Gate:
        """Noised counts reveal no one, so nothing is merged for their sake."""
        return Gate(1) if self.noise else Gate.of(self.study)

    def category(self, table: Floats) -> CategorySummary | None:
        """A row for each set of patients: those who lack the input, and then each level's."""
        missing, counts = table[0, 0], np.maximum(table[0, 1:], self.noise / 4)
        coded = merged_levels(self._gate, table[:, 1:].T)
        merged, flagged = np.bincount(coded, counts, len(counts)), self._flagged(missing)
        if self._too_sparse(missing) or not (flagged or np.count_nonzero(merged) > 1):
            return None
        return CategorySummary(
            missing=self._share(missing, self.patients),
            mode=int(merged.argmax()),
            shares=tuple(self._share(count, merged.sum()) for count in merged),
            flagged=flagged,
            counted_as=tuple(coded.tolist()) if len(set(coded)) < len(coded) else (),
        )

    def number(self, variable: Number, missing: float, found: Histogram) -> NumberSummary | None:
        if self._too_sparse(missing):
            return None
        values, place = np.unique(found.points[found.counts > 0], return_inverse=True)
        counts = np.bincount(place, found.counts[found.counts > 0]).astype(float)
        at, scores = self._knots(counts)
        if len(at) < 2 and not self._flagged(missing):
            return None
        apart = counts.sum() - counts[at].sum()
        binary = len(at) <= 2 and not self.noise and (not apart or self._gate.small(apart))
        if binary:  # The moments would give away the few patients who are at neither knot.
            counts = np.where(np.isin(np.arange(len(counts)), at), counts, 0)
        points = to_model_scale(variable, values)
        mean = float(np.average(points, weights=counts))
        sd = math.sqrt(np.average((points - mean) ** 2, weights=counts))
        median = Histogram(values, counts).quantiles(np.array([0.5]))
        # Where every value is a few patients', the first of the commonest is often the minimum.
        commonest = median if self._gate.small(counts.max()) else values[[counts.argmax()]]
        inside = counts.cumsum()[at[1:] - 1] - counts.cumsum()[at[:-1]]
        return NumberSummary(
            missing=self._share(missing, self.patients),
            median=float(to_model_scale(variable, median)[0]),
            mean=_rounded(mean, sd),
            sd=_rounded(sd, sd) if sd else 1.0,
            flagged=self._flagged(missing),
            widest=WIDEST if self.noise else None,
            commonest=float(to_model_scale(variable, commonest)[0]),
            knots=tuple(points[at].tolist()),
            scores=tuple(scores.round(3).tolist()),
            sparse=tuple(i for i, count in enumerate(inside) if self._gate.small(count)),
            binary=binary,
        )

    def _knots(self, counts: Floats) -> tuple[Ints, Floats]:
        """Which of the values are knots, and their normal scores.

        A value that most patients have, such as a dose of zero, counts for less, so that the other
        patients get knots too. The outer knots are never a few patients from an extreme.
        """
        weights = np.minimum(counts, max((counts.sum() - counts.max()) / 2, 1))
        ranks = (weights.cumsum() - weights / 2) / weights.sum()
        tail = min(max(0.01, 2 * self.noise / self.patients), 0.15)
        size = int(np.clip(_KNOT_COLUMNS // self.numbers, 3, 7)) | 1
        shares = ndtr(np.linspace(ndtri(tail), -ndtri(tail), size))
        below, least = counts.cumsum(), self._gate.min_cell
        ends = np.searchsorted(below, [least, max(below[-1] - least + 1, least)])
        wanted = np.searchsorted(weights.cumsum() / weights.sum(), shares)
        first, *others = np.unique(np.clip(wanted, *np.minimum(ends, len(counts) - 1)))
        kept = [first]
        for knot in others:
            if below[-1 if knot == others[-1] else knot] - below[kept[-1]] >= least:
                kept.append(knot)
        return np.array(kept), ndtri(ranks[kept])

    def _too_sparse(self, missing: float) -> bool:
        """Noise alone must not drop an input."""
        few = not self.noise and self.patients - missing < self._gate.min_cell - 0.5
        return few or missing - 2 * self.noise > self.study.training.max_missing * self.patients

    def _flagged(self, missing: float) -> bool:
        least = max(FEWEST_FLAGGED, self._gate.min_cell, 3 * self.noise)
        return bool(min(missing, self.patients - missing) >= least)

    def _share(self, count: float, total: float) -> float:
        return Gate.of(self.study).coarse_share(count, total)


def _rounded(value: float, sd: float) -> float:
    """To about a thousandth of the deviation: further digits would give back exact totals."""
    return round(float(value), 2 - math.floor(math.log10(max(sd, 1e-9))))
