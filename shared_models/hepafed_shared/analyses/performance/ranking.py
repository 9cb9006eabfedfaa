"""Each view's AUC, and paired DeLong tests, in three exchanges.

The two histograms give each class's distribution, up to the order within a bin. Each site then
places its own patients in those distributions and returns totals. With A for the AUC of the
distributions, and A₁ and A₀ for the mean placement of the events and of the others,
A₁ + A₀ − A restores the order within the bins.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hepafed_shared.analyses.performance.histograms import (
    MOST_BINS,
    ScoreHistogram,
    bin_starts,
    within_bins,
)
from hepafed_shared.analyses.performance.views import GRID, STEP, Evaluation, Scored, View, pairs_of
from hepafed_shared.arrays import Array, Floats, Ints
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.release import Release
from hepafed_shared.stats.estimate import Absent, Estimate
from hepafed_shared.stats.roc import ROUNDING, Auc, influence, placements
from hepafed_shared.study.proposal import Sites
from hepafed_shared.study.schema import Study
from hepafed_shared.study.settings import FEWEST_SITES

ALIKE = Absent.because("the two rank the patients alike")


class Placements(Evaluation):
    """For the events and for the others: each view's Σv and Σv², then each pair's Σ(v − v′)².

    A placement v is the share of the other class that a patient is ranked rightly against. It is
    held within 0 and 1, and so is each patient's part in each total.
    """

    tables: Array
    """For each view and class, the placement at each place."""

    def size(self, study: Study) -> int:
        views = self.views(study)
        if self.tables.shape != (len(views), 2, GRID):
            raise ValueError("the placements do not fit the study")
        return 2 * (2 * len(views) + len(pairs_of(study, views)))

    def sensitivity(self, study: Study) -> float:
        return math.sqrt(self.size(study) / 2)

    def of(self, study: Study, samples: dict[View, Scored], alone: bool) -> Floats:
        pairs, totals = pairs_of(study, list(samples)), []
        for side in range(2):
            placed = {
                view: np.fmin(
                    np.fmax(table[side][own.places[own.classes[side]]], 0), 1, dtype=float
                )
                for table, (view, own) in zip(self.tables, samples.items(), strict=True)
            }
            totals += [v.sum() for v in placed.values()] + [v @ v for v in placed.values()]
            totals += [((placed[a] - placed[b]) ** 2).sum() for a, b in pairs]
        return np.array(totals)


@dataclass(frozen=True)
class Counted:
    """All that is known of a view. It is confidential."""

    fine: Floats
    starts: Ints
    counts: Floats
    """A row for each bin: its patients with the outcome, and those without."""
    withheld: int
    """How many sites left the view out."""
    crossed: bool
    """A site moved patients across the threshold."""

    @property
    def totals(self) -> Floats:
        return np.asarray(self.counts.sum(0))

    def spread(self) -> Floats:
        """Each class's patients at each place, taking the classes to be mixed within a bin."""
        by_place = np.repeat(self.counts, np.diff([*self.starts, GRID]), axis=0)
        return np.asarray(by_place.T * within_bins(self.fine, self.starts))

    def smoothed(self) -> Floats:
        """The same, where sites gathered their patients into lumps and the score is continuous."""
        centres = np.add.reduceat(
            within_bins(self.fine, self.starts) * np.arange(GRID), self.starts
        )
        classes = []
        for counts in self.counts.T:
            lumps, at = counts[counts > 0], centres[counts > 0]
            reach = max(1, (at[-1] - at[0]) / len(at), 0.5 / STEP)
            below = [0, *(lumps.cumsum() - lumps / 2), lumps.sum()]
            edges = np.r_[-np.inf, np.arange(1, GRID) - 0.5, np.inf]
            classes.append(np.diff(np.interp(edges, [at[0] - reach, *at, at[-1] + reach], below)))
        return np.array(classes)


@dataclass(frozen=True)
class Ranking:
    counted: dict[View, Counted]
    aucs: dict[View, Auc | Absent]
    differences: dict[tuple[View, View], Estimate | Absent]


def releases(name: str, whom: str, groups: tuple[Sites, ...], **fixed: object) -> Iterator[Release]:
    for step, query, purpose in (
        ("scores", ScoreHistogram, f"histograms of the scores of {whom}, to choose bins by"),
        ("ROC", ScoreHistogram, f"{whom} by bin of each score and by outcome"),
        ("DeLong", Placements, f"totals of the ranks of {whom}, for AUCs and their comparison"),
    ):
        yield Release(f"{name} {step}", purpose, query, groups, fixed=fixed)


def rank(plan: Plan, name: str, sites: Sites, first: ScoreHistogram) -> Program[Ranking]:
    study, views, fields = (
        plan.study,
        first.views(plan.study),
        {k: v for k, v in first if k != "cuts"},
    )
    total = yield from plan.ask(f"{name} scores", first, sites)
    fine = total.values.reshape(len(views), -1)
    starts = [bin_starts(row[:GRID], Gate.of(study)) for row in fine]
    cuts = np.array([[*own[1:], *[GRID] * (MOST_BINS - len(own))] for own in starts], np.float32)

    total = yield from plan.ask(f"{name} ROC", ScoreHistogram(**fields, cuts=cuts), sites)
    binned = total.values.reshape(len(views), -1)
    counted = {
        view: Counted(row[:GRID], own, t[: 2 * len(own)].reshape(-1, 2), int(row[-1]), bool(t[-1]))
        for view, row, own, t in zip(views, fine, starts, binned, strict=True)
    }
    obstacles = {view: _obstacle(view, counted, Gate.of(study)) for view in views}
    tables, rough = np.zeros((len(views), 2, GRID), np.float32), np.zeros(len(views))
    for index, (view, own) in enumerate(counted.items()):
        if obstacles[view] is None:
            gathered = len(sites) < FEWEST_SITES and view.scorer in study.kinds
            events, others = own.smoothed() if gathered else own.spread()
            tables[index] = placements(others), 1 - placements(events)
            rough[index] = events @ placements(others) / events.sum()

    total = yield from plan.ask(f"{name} DeLong", Placements(**fields, tables=tables), sites)
    by_class = total.values.reshape(2, -1).T
    sums, squares, gaps = np.split(by_class, [len(views), 2 * len(views)])
    aucs: dict[View, Auc | Absent] = {}
    for view, area, v, vv in zip(views, rough, sums, squares, strict=True):
        n = counted[view].totals
        aucs[view] = obstacles[view] or Auc(
            float(np.clip((v / n).sum() - area, 0, 1)), _variance(v, vv, n)
        )
    placed, differences = dict(zip(views, sums, strict=True)), {}
    for (a, b), gap in zip(pairs_of(study, views), gaps, strict=True):
        differences[a, b] = _difference(aucs[a], aucs[b], placed[a] - placed[b], gap, counted[a])
    return Ranking(counted, aucs, differences)


def _obstacle(view: View, counted: dict[View, Counted], gate: Gate) -> Absent | None:
    own, whole = counted[view], next(c for v, c in counted.items() if v.outcome == view.outcome)
    fewer = own.totals.min()
    if gate.small(*own.totals) or own.withheld > whole.withheld or (own.withheld and not fewer):
        return gate.withheld
    if not own.totals.any():
        return Absent.because("there is no such patient with a known outcome")
    if not fewer:
        return Absent.because(f"{'every' if own.totals[0] else 'no'} patient had the outcome")
    if fewer < 2:
        return Absent.because("it needs two patients with the outcome and two without")
    if np.count_nonzero(own.fine) == 1:
        return Absent.because("every patient has the same score")
    return None


def _variance(sums: Floats, squares: Floats, patients: Floats) -> float:
    return float(
        np.sum(influence(np.maximum(squares - sums**2 / patients, 0) ** 0.5, patients) ** 2)
    )


def _difference(
    first: Auc | Absent, second: Auc | Absent, sums: Floats, squares: Floats, own: Counted
) -> Estimate | Absent:
    if isinstance(first, Absent):
        return first
    if isinstance(second, Absent):
        return second
    variance = _variance(sums, squares, own.totals)
    if variance * own.totals.min() < ROUNDING:
        return ALIKE
    return Estimate.tested(first.value - second.value, variance)
