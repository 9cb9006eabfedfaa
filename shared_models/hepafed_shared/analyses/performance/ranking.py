"""Each view's AUC or Harrell's C, and paired DeLong tests, from one exchange of totals.

The draft knows a patient's bin, and not their place in it. Each site counts the pairs that its own
patients make with the draft's. Those totals, less the draft's own pairs, put the order within the
bins back. A pair of patients at one site is counted exactly.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from hepafed_shared.analyses.performance.asking import Asking
from hepafed_shared.analyses.performance.histograms import Draft, Histograms
from hepafed_shared.analyses.performance.views import Evaluated, Evaluation, View, views_of
from hepafed_shared.arrays import Floats
from hepafed_shared.protocol.program import Program
from hepafed_shared.stats.estimate import Absent, Estimate
from hepafed_shared.stats.roc import ROUNDING, Auc, Pairs, ranked
from hepafed_shared.study.schema import Study

ALIKE = Absent.because("the two rank the patients alike")


class RankGaps(Evaluation):
    """For each two views of the same patients: how many differ in their concordant pairs, and how
    many in their influence. The two views' totals, less each other, would rest on those patients.
    Alone, only whether each is a small count."""

    drafts: tuple[Draft, ...]
    pairs: tuple[tuple[int, int], ...]
    """Positions in `drafts`."""

    def size(self, study: Study) -> int:
        return 2 * len(self.pairs)

    def of(self, site: Evaluated) -> Sequence[Floats]:
        terms, known = np.zeros((len(self.drafts), 2, len(site.patients))), views_of(site.study)
        for draft, own_terms in zip(self.drafts, terms, strict=True):
            own, drafted = site.scored(known[draft.bins.view]), _pairs(draft)
            cells = draft.bins.cells(own)
            each = np.array([drafted.concordant[cells], abs(drafted.influence[cells])])
            own_terms[:, own.members] = own.weights * each
        alike = [
            np.isclose(terms[first], terms[second], 1e-5, 1e-9) for first, second in self.pairs
        ]
        counts = np.logical_not(alike).sum(axis=-1, dtype=float).ravel()
        return [np.array([*map(site.gate.small, counts)], float) if site.alone else counts]


class PairTotals(Evaluation):
    """For each view: its concordant and comparable pairs, and its patients' squared influences.
    Then for each contrast of two views, the squared differences of the influences."""

    drafts: tuple[Draft, ...]
    contrasts: tuple[tuple[int, int], ...]
    """Positions in `drafts`."""
    patients: float
    """About how many there are. It scales each total to about one for each patient."""

    def size(self, study: Study) -> int:
        return 3 * len(self.drafts) + len(self.contrasts)

    def of(self, site: Evaluated) -> Sequence[Floats]:
        found, known = [], views_of(site.study)
        influences = np.zeros((len(self.drafts), len(site.patients)))
        for draft, influence in zip(self.drafts, influences, strict=True):
            own, bins = site.scored(known[draft.bins.view]), draft.bins
            drafted, table = _pairs(draft), bins.table(own)
            # What the draft holds of this site's patients.
            sent = draft.spread(bins.gathered(own, site.gate.min_cell)) if site.alone else table
            within = Pairs.of(sent, draft.untied)
            across = drafted.made_with(table) - within.made_with(table) + within.totals
            exact, _ = ranked(own.labels, own.scores, own.weights, own.times)
            best = drafted
            if site.alone:
                best = Pairs.of(np.maximum(drafted.table - sent, 0) + table, draft.untied)
            influence[own.members] = self.patients * own.weights * best.influence[bins.cells(own)]
            found.append(np.r_[(across + exact.totals) / self.patients, influence @ influence])
        gaps = (influences[first] - influences[second] for first, second in self.contrasts)
        return [*found, np.array([gap @ gap for gap in gaps])]


def _pairs(draft: Draft) -> Pairs:
    return Pairs.of(draft.table.astype(float), draft.untied)


@dataclass(frozen=True)
class Ranking:
    aucs: dict[View, Auc | Absent]
    gains: dict[tuple[View, View], Estimate | Absent]
    """The first view's AUC less the second's."""


def rank(
    asking: Asking, counted: Mapping[View, Histograms], contrasts: Sequence[tuple[View, View]]
) -> Program[Ranking]:
    near = yield from _too_near(asking, counted)
    counted = {view: own for view, own in counted.items() if view not in near}
    contrasts = [pair for pair in contrasts if near.isdisjoint(pair)]
    views, drafts = list(counted), tuple(own.draft for own in counted.values())
    patients = max(float(own.fine.sum()) for own in counted.values())
    positions = tuple((views.index(first), views.index(second)) for first, second in contrasts)
    fields = {"drafts": drafts, "contrasts": positions, "patients": patients}
    total = yield from asking.ask("DeLong", PairTotals, **fields)
    aucs: dict[View, Auc | Absent] = dict.fromkeys(near, asking.gate.withheld)
    scales = dict.fromkeys(views, 1.0)
    for view, draft, words in zip(
        views, drafts, total[: 3 * len(views)].reshape(-1, 3), strict=True
    ):
        drafted = _pairs(draft).totals
        concordant, comparable = patients * words[:2] - drafted
        aucs[view] = Absent.because("no two patients are comparable")
        if comparable >= 0.5:
            value = float(np.clip(concordant / comparable, 0, 1))
            # Influences were shares of the draft's pairs, whose weights were rounded.
            scales[view] = 1.0 if asking.alone else float(drafted[1] / comparable)
            aucs[view] = Auc(value, float(words[2]) * (scales[view] / patients) ** 2)
    gains = {
        (first, second): _gain(
            aucs[first], aucs[second], float(squares) * scales[first] * scales[second], patients
        )
        for (first, second), squares in zip(contrasts, total[3 * len(views) :], strict=True)
    }
    return Ranking(aucs, gains)


def _too_near(asking: Asking, counted: Mapping[View, Histograms]) -> Program[set[View]]:
    """The views that rank all but a few patients as an earlier one does."""
    views = list(counted)
    pairs = tuple(
        (first, second)
        for first, second in combinations(range(len(views)), 2)
        if _same_patients(views[first], views[second], counted)
    )
    if not pairs:
        return set()
    drafts = tuple(own.draft for own in counted.values())
    total = yield from asking.ask("rank gaps", RankGaps, drafts=drafts, pairs=pairs)
    return {
        views[second]
        for (_, second), gaps in zip(pairs, total.reshape(-1, 2), strict=True)
        if (gaps.any() if asking.alone else asking.gate.small(*gaps))
    }


def _same_patients(first: View, second: View, counted: Mapping[View, Histograms]) -> bool:
    """Under two scores. Everyone may have a comparator's."""
    alike = replace(first, scorer=second.scorer, among=second.among) == second
    everyone = first.among is None and counted[first].fine.sum() == counted[second].fine.sum()
    return alike and first.scorer != second.scorer and (first.among == second.among or everyone)


def _gain(
    first: Auc | Absent, second: Auc | Absent, squares: float, patients: float
) -> Estimate | Absent:
    if isinstance(first, Absent):
        return first
    if isinstance(second, Absent):
        return second
    if squares < ROUNDING * patients:
        return ALIKE
    return Estimate.tested(first.value - second.value, squares / patients**2)
