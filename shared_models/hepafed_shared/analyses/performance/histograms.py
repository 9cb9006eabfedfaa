"""Patients by score, and only then by score and outcome.

The first histogram is fine and blind to the outcome. Bins of at least `min_cell` patients are
chosen from it, and the second counts the outcomes in those. Both hold whole numbers only, and give
a draft of each view's patients, which later totals correct.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from hepafed_shared.analyses.performance.asking import Asking
from hepafed_shared.analyses.performance.views import (
    GRID,
    TIMES,
    Evaluated,
    Evaluation,
    Scored,
    View,
    views_of,
)
from hepafed_shared.arrays import Array, Floats, Frozen, Ints
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.protocol.program import Program
from hepafed_shared.stats.roc import binned, tabulated
from hepafed_shared.study.schema import Study
from hepafed_shared.study.settings import FEWEST_SITES

_PARTS = 4
_MOST_BINS = 100
_MOST_BINS_OVER_TIME, _MOST_PLACES_OVER_TIME = 48, 80
"""On each axis: of the table that is asked for, and of the draft."""
_EVERY_PLACE, _NO_CUTS = np.arange(1, GRID, dtype=np.float32), np.zeros(0, np.float32)
_ONE_TIME: Floats = np.zeros(1)


class Bins(Frozen):
    """A view's table. Cuts are the first place of each bin but the first."""

    view: int
    times: Array
    scores: Array

    @property
    def shape(self) -> tuple[int, int, int]:
        return 2, len(self.times) + 1, len(self.scores) + 1

    def cells(self, own: Scored) -> tuple[Ints, Ints, Ints]:
        times, scores = binned(own.time_places, self.times), binned(own.places, self.scores)
        return (own.labels != 1).astype(int), times, scores

    def table(self, own: Scored) -> Floats:
        return tabulated(self.cells(own), self.shape, own.weights)

    def gathered(self, own: Scored, least: int) -> Floats:
        """The table where each cluster of at least `least` patients has moved to its mean cell."""
        table, (statuses, *axes) = np.zeros(self.shape), self.cells(own)
        for status, counts in enumerate(table):
            members = (statuses == status) & (own.weights > 0)
            if (patients := int(members.sum())) < least:
                continue
            (times, scores), weights = (axis[members] for axis in axes), own.weights[members]
            slabs = math.isqrt(patients // least) if len(self.times) else 1
            slab = _runs(np.lexsort((scores, times)), slabs)
            cluster = _runs(np.lexsort((scores, slab)), slabs * (patients // least // slabs))
            totals = np.bincount(cluster, weights)
            means = (np.bincount(cluster, weights * axis) / totals for axis in (times, scores))
            np.add.at(counts, tuple(np.rint(own).astype(int) for own in means), np.rint(totals))
        return table


def _runs(order: Ints, count: int) -> Ints:
    """Each patient's run, of so many equal ones in that order."""
    return np.argsort(order) * count // len(order)


class ScoreHistograms(Evaluation):
    """For each view, the patients at each place: of the score, or else of the time."""

    views: tuple[int, ...]

    def size(self, study: Study) -> int:
        known = views_of(study)
        return sum(TIMES if known[number].over_time else GRID for number in self.views)

    def of(self, site: Evaluated) -> Sequence[Floats]:
        found, known = [], views_of(site.study)
        for view in (known[number] for number in self.views):
            own = site.scored(view)
            places, size = (own.time_places, TIMES) if view.over_time else (own.places, GRID)
            counts = tabulated([places], [size])
            gathered = site.gate.gathered(counts) if site.alone else counts
            found.append(np.zeros(size) if gathered is None else gathered)
        return found


class OutcomeHistograms(Evaluation):
    """For each view, the patients with and without the outcome in each bin.

    Weights are rounded at random to whole `_PARTS` of a patient, so a lone cell tells only roughly
    when its patient left. Clusters are in whole patients.
    """

    bins: tuple[Bins, ...]

    def size(self, study: Study) -> int:
        return sum(math.prod(own.shape) for own in self.bins)

    def of(self, site: Evaluated) -> Sequence[Floats]:
        found, known = [], views_of(site.study)
        for bins in self.bins:
            own = site.scored(known[bins.view])
            if site.alone:
                found.append(bins.gathered(own, site.gate.min_cell))
                continue
            # The scores' far digits decide which way the site's running totals are rounded.
            start = (1e4 * own.scores.sum()) % 0.999
            running = np.floor(start + _PARTS * bins.table(own).reshape(2, -1).cumsum(1))
            found.append(np.diff(running, prepend=0))
        return found


class Draft(Frozen):
    """About where a view's patients lie."""

    bins: Bins
    table: Array
    untied: Array
    """For each bin of time, whether it stands for many times."""
    widths: Array
    """For those with the outcome and those without: the kernel that spread the sites' clusters."""

    def spread(self, clusters: Floats) -> Floats:
        return np.array(
            [scipy.ndimage.gaussian_filter(*own) for own in zip(clusters, self.widths, strict=True)]
        )


@dataclass(frozen=True)
class Histograms:
    """All that is counted of a view. It is confidential."""

    fine: Floats
    draft: Draft


def blind(asking: Asking, views: Sequence[View]) -> Program[dict[View, Floats]]:
    numbers = tuple(asking.numbers[view] for view in views)
    total = yield from asking.ask("scores", ScoreHistograms, views=numbers)
    ends = np.cumsum([TIMES if view.over_time else GRID for view in views])
    return dict(zip(views, np.split(total, ends[:-1]), strict=True))


def by_outcome(asking: Asking, fine: Mapping[View, Floats]) -> Program[dict[View, Histograms]]:
    asked = {view: _bins(asking, view, fine) for view in fine}
    total = yield from asking.ask("ROC", OutcomeHistograms, bins=tuple(asked.values()))
    tables = np.split(total, np.cumsum([math.prod(own.shape) for own in asked.values()])[:-1])
    drafted = _from_clusters if asking.alone else _from_bins
    return {
        view: Histograms(
            fine[view], drafted(asking.gate, bins, table.reshape(bins.shape), *_margins(view, fine))
        )
        for (view, bins), table in zip(asked.items(), tables, strict=True)
    }


def _margins(view: View, fine: Mapping[View, Floats]) -> tuple[Floats | None, Floats]:
    """The blind histograms of its times, if it has any, and of its scores."""
    return fine[view] if view.over_time else None, fine[replace(view, over_time=False)]


def _cuts(counts: Floats, least: int, most: int) -> Floats:
    held = np.flatnonzero(counts)
    starts = Gate(max(least, math.ceil(counts.sum() / most))).merge(counts)[1:]
    # Midway between two patients, since a cut just above one would be that patient's score.
    return np.asarray((starts + held[np.searchsorted(held, starts)]) // 2, np.float32)


def _bins(asking: Asking, view: View, fine: Mapping[View, Floats]) -> Bins:
    number, (times, scores), least = (
        asking.numbers[view],
        _margins(view, fine),
        asking.gate.min_cell,
    )
    if times is not None:
        cuts = [_cuts(counts, least, _MOST_BINS_OVER_TIME) for counts in (times, scores)]
        return Bins(view=number, times=cuts[0], scores=cuts[1])
    cut = _EVERY_PLACE if asking.alone else _cuts(scores, least, _MOST_BINS)
    return Bins(view=number, times=_NO_CUTS, scores=cut)


def _from_bins(_: Gate, bins: Bins, table: Floats, times: Floats | None, scores: Floats) -> Draft:
    """Each bin's patients are spread over its places as the blind histograms have them."""
    table = table / _PARTS
    finer, untied = Bins(view=bins.view, times=_NO_CUTS, scores=_EVERY_PLACE), _ONE_TIME
    if times is not None:
        cuts = [
            np.union1d(own, _cuts(counts, 1, _MOST_PLACES_OVER_TIME))
            for own, counts in ((bins.times, times), (bins.scores, scores))
        ]
        finer = Bins(view=bins.view, times=cuts[0], scores=cuts[1])
        table = _shares(times, bins.times, finer.times).T @ table
        untied = _untied(times, finer.times, 1)
    table = table @ _shares(scores, bins.scores, finer.scores)
    return Draft(bins=finer, table=table.astype(np.float32), untied=untied, widths=np.zeros((2, 2)))


def _shares(counts: Floats, cuts: Floats, finer: Floats) -> Floats:
    """For each bin, the share of its patients in each of the finer bins."""
    starts = np.r_[0, finer].astype(int)
    inside = binned(starts, cuts) == np.arange(len(cuts) + 1)[:, None]
    shares = inside * (np.add.reduceat(counts, starts) + 1e-12)
    return np.asarray(shares / shares.sum(1, keepdims=True))


def _from_clusters(
    gate: Gate, bins: Bins, table: Floats, times: Floats | None, scores: Floats
) -> Draft:
    """Each cluster is spread by a kernel, which narrows as the clusters grow many."""
    clusters = np.maximum(table.sum((1, 2)) / gate.min_cell / (FEWEST_SITES - 1), 1)
    if times is None:
        # Where many patients tie, their clusters are already in the right places.
        tied = scores[scores >= 3 * gate.min_cell].sum() >= scores.sum() / 3
        widths, untied = (
            np.outer(clusters**-0.8, [0, 0 if tied else _deviation(scores)]),
            _ONE_TIME,
        )
    else:
        widths = np.outer(clusters**-0.4, [_deviation(table.sum((0, axis))) for axis in (2, 1)])
        untied = _untied(times, bins.times, 2 * gate.min_cell)
    draft = Draft(bins=bins, table=table, untied=untied, widths=0.9 * widths)
    return draft.model_copy(update={"table": draft.spread(table).astype(np.float32)})


def _untied(times: Floats, cuts: Floats, least: int) -> Floats:
    """1 for each bin but those in which most patients, and at least `least`, have one time."""
    starts = np.r_[0, cuts].astype(int)
    commonest = np.maximum.reduceat(times, starts)
    return 1.0 * ((commonest < least) | (2 * commonest <= np.add.reduceat(times, starts)))


def _deviation(counts: Floats) -> float:
    return float(np.cov(np.arange(len(counts)), aweights=counts + 1e-12, ddof=0) ** 0.5)
