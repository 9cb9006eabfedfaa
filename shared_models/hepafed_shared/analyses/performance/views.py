"""What is evaluated: each score, against each outcome, among which patients.

A site works the list out from the approved study, so one query covers all of it and the
coordinator cannot add a subgroup.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.special import logit

from hepafed_shared.analyses.performance.subgroups import Subgroup, subgroups
from hepafed_shared.arrays import Bools, Floats, Ints
from hepafed_shared.disclosure.gate import Gate, Label
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.rows import Cohort, Rows
from hepafed_shared.study.clinical.catalogue import scores_of
from hepafed_shared.study.clinical.scores import clinical_scores
from hepafed_shared.study.schema import Study

GRID = 1024
"""The places that a score can take. A clinical score's are spread over its range."""
THRESHOLD = GRID // 2
"""The first place of high risk."""
STEP = 0.02
"""From one place of a model's score to the next, in log odds."""


@dataclass(frozen=True)
class View:
    scorer: Label
    """A kind of model, or a clinical score."""
    outcome: Label
    having: str | None = None
    """Only the patients who have this clinical score."""
    subgroup: Subgroup | None = None

    @property
    def whole(self) -> bool:
        return self.having is None and self.subgroup is None


def views_of(study: Study, detailed: bool) -> list[View]:
    """Each model in the whole cohort, and if `detailed`, in subgroups and beside each score."""
    views = whole = [View(k, outcome) for outcome, k in product(study.predicted, study.kinds)]
    if detailed:
        views = views + [replace(v, subgroup=group) for group in subgroups(study) for v in whole]
        for name in scores_of(study):
            views += [replace(view, having=name) for view in whole]
            views += [View(name, outcome, having=name) for outcome in study.predicted]
    return views


def pairs_of(study: Study, views: Sequence[View]) -> list[tuple[View, View]]:
    """A model, and what it is compared with on the same patients."""
    pairs = [(v, replace(v, scorer=v.having)) for v in views if v.having and v.having != v.scorer]
    own, *others = study.kinds
    return [(View(own, o), View(kind, o)) for o in study.predicted for kind in others] + pairs


@dataclass(frozen=True)
class Scored:
    """A view's patients at one site whose label is known."""

    scores: Floats
    places: Ints
    events: Bools
    withheld: bool = False

    @property
    def classes(self) -> tuple[Bools, Bools]:
        return self.events, ~self.events


class Evaluation(Statistic):
    """A statistic of every view.

    A site in a sum of too few leaves out each view in which it has a small count of patients with
    or without the outcome, and with it the views that would give that count back.
    """

    model: RiskModel
    cohort: Cohort
    detailed: bool = False
    age_cut: float = 0.0

    @abstractmethod
    def of(self, study: Study, samples: dict[View, Scored], alone: bool) -> Floats: ...

    def views(self, study: Study) -> list[View]:
        return views_of(study, self.detailed)

    def tally(self, rows: Rows) -> Floats:
        return self.of(rows.study, self._samples(rows), alone=False)

    def alone(self, rows: Rows) -> Floats:
        def family(view: View) -> tuple[str, str | None, str | None]:
            return view.outcome, view.having, view.subgroup.variable if view.subgroup else None

        samples, gate = self._samples(rows), Gate.of(rows.study)
        closed = {
            family(view)
            for view, sample in samples.items()
            if gate.small(*(int(members.sum()) for members in sample.classes))
        }
        for view in samples:
            if closed & {family(view), (view.outcome, None, None)}:
                samples[view] = Scored(np.zeros(0), np.zeros(0, int), np.zeros(0, bool), True)
        return self.of(rows.study, samples, alone=True)

    def _samples(self, rows: Rows) -> dict[View, Scored]:
        study, patients, views = rows.study, rows.of(self.cohort), self.views(rows.study)
        scores, places = {}, {}
        for kind in study.kinds:
            logits = self.model.logits(rows, kind, self.cohort)
            heads = self.model.fitted[kind].heads
            for outcome, column, head in zip(study.predicted, logits.T, heads, strict=True):
                scores[kind, outcome] = column
                distance = np.clip(column - logit(head.threshold), -GRID, GRID)
                places[kind, outcome] = _place(distance / STEP + THRESHOLD)
        scored = np.asarray(np.isfinite(list(scores.values())).all(axis=0))
        among: dict[str | Subgroup | None, Bools] = {None: scored}
        if self.detailed:
            among |= {g: g.holds(study, patients.values, self.age_cut) for g in subgroups(study)}
            table = clinical_scores(study, patients.values)
            for name, score in scores_of(study).items():
                column, (low, high) = table[name].to_numpy(), score.range
                among[name] = ~np.isnan(column)
                for outcome in study.predicted:
                    scores[name, outcome] = column
                    places[name, outcome] = _place((column - low) / (high - low) * GRID)
        labels = {outcome: patients.labels[outcome].to_numpy() for outcome in study.predicted}
        samples = {}
        for view in views:
            chosen, key = scored & among[view.having or view.subgroup], (view.scorer, view.outcome)
            known = chosen & ~np.isnan(label := labels[view.outcome])
            samples[view] = Scored(scores[key][known], places[key][known], label[known] == 1)
        return samples


def _place(position: Floats) -> Ints:
    return np.clip(np.nan_to_num(position), 0, GRID - 1).astype(int)
