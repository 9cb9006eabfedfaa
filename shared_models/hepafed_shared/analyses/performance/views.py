"""What is evaluated: each score, against each outcome, among which patients.

A site works the list out from the approved study. The coordinator can choose among its entries,
and cannot add a subgroup.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
from pydantic import Field
from scipy.special import logit

from hepafed_shared.analyses.performance.follow_up import Censoring, Exits, Outcome
from hepafed_shared.analyses.performance.subgroups import Subgroup, age_cut, subgroups
from hepafed_shared.arrays import Bools, Floats, Ints
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.protocol.outcomes import EVENT, FollowUp
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.rows import Cohort, Rows
from hepafed_shared.study.clinical.catalogue import comparators_of
from hepafed_shared.study.clinical.scores import comparator_positions
from hepafed_shared.study.schema import Study

GRID = 1024
"""The places that a score can take."""
THRESHOLD = GRID // 2
"""The first place of high risk."""
STEP = 0.02
"""From one place to the next, in log odds. A comparator's range is spread over the same scale."""
TIMES = 2048
"""The places that a time can take, 64 to each doubling."""

Group = str | Subgroup | None
"""The patients who have a comparator's score, a subgroup, or everyone."""


@dataclass(frozen=True)
class View:
    scorer: str
    """A kind of model, or a comparator."""
    outcome: str
    among: Group = None
    over_time: bool = False
    """Ranked against the order of events over the whole follow-up, and not at the horizon."""

    @property
    def whole(self) -> bool:
        return self.among is None and not self.over_time


def groups_of(study: Study) -> list[Group]:
    return [None, *comparators_of(study), *subgroups(study)]


def views_of(study: Study) -> list[View]:
    whole = [View(kind, outcome) for outcome, kind in product(study.predicted, study.kinds)]
    views = [replace(view, among=group) for group in groups_of(study) for view in whole]
    views += [View(name, o, name) for name in comparators_of(study) for o in study.predicted]
    return views + [replace(v, over_time=True) for v in whole if study.outcomes[v.outcome].timed]


def threshold_of(study: Study, model: RiskModel, view: View) -> float:
    if view.scorer not in study.kinds:
        return 0.5
    return model.fitted[view.scorer].heads[study.predicted.index(view.outcome)].threshold


def grid_scores(threshold: float) -> Floats:
    """The score at the middle of each place."""
    return np.asarray(logit(threshold) + (np.arange(GRID) + 0.5 - THRESHOLD) * STEP)


@dataclass(frozen=True, repr=False)
class Scored:
    """A view's patients at one site."""

    members: Bools
    """Which of the cohort's patients they are."""
    scores: Floats
    places: Ints
    labels: Floats
    """NaN for a patient who was censored before the horizon, and whose weight is 0."""
    weights: Floats
    times: Floats
    """All 0, unless the view is over time."""

    @property
    def classes(self) -> Floats:
        """How many are known to have had the outcome, and how many not to."""
        return np.array([(self.labels == 1).sum(), (self.labels == 0).sum()], float)

    @property
    def time_places(self) -> Ints:
        return np.asarray(np.clip(64 * (np.log2(self.times + 2.0**-10) + 10), 0, TIMES - 1), int)


class Evaluated:
    """A cohort at one site, as a query sees it.

    A site in a sum of too few is `alone`. It leaves out each group in which it has a small count
    of patients with or without the outcome, and the groups that would give that count back.
    """

    def __init__(self, query: "Evaluation", rows: Rows, alone: bool) -> None:
        self.query, self.rows, self.alone = query, rows, alone
        self.study, self.patients, self.gate = (
            rows.study,
            rows.of(query.cohort),
            Gate.of(rows.study),
        )
        self.outcomes = {
            name: Outcome(Exits.of(self.study, self.patients, name), self.gate, alone)
            for name in self.study.predicted
        }
        self._weights: dict[str, Floats] = {}

    def group(self, outcome: str, group: Group) -> Bools:
        """Its patients whose follow-up is known, or none if the site leaves it out."""
        members = self.outcomes[outcome].exits.known & self._members(group)
        return members & (not self.withholds(outcome, group))

    def withholds(self, outcome: str, group: Group) -> bool:
        if not self.alone:
            return False
        family = [group]
        if isinstance(group, Subgroup):
            family = [own for own in subgroups(self.study) if own.variable == group.variable]
        return any(self.outcomes[outcome].few(self._members(own)) for own in [None, *family])

    def scored(self, view: View) -> Scored:
        members = self.group(view.outcome, view.among)
        labels = self.outcomes[view.outcome].exits.labels
        times: Floats = np.zeros(len(members))
        if view.over_time:
            follow_up = FollowUp.of(self.patients, view.outcome)
            members &= follow_up.known
            labels, times = 1.0 * (follow_up.status == EVENT), follow_up.time
        weights = np.ones(len(members)) if view.over_time else self._weighted(view.outcome)
        scores = np.nan_to_num(self._scores(view)[members]).clip(-1e3, 1e3)
        distance = scores - logit(threshold_of(self.study, self.query.model, view))
        places = np.clip(np.nan_to_num(distance / STEP) + THRESHOLD, 0, GRID - 1).astype(int)
        return Scored(members, scores, places, labels[members], weights[members], times[members])

    def _members(self, group: Group) -> Bools:
        if isinstance(group, Subgroup):
            cut = age_cut(self.study, self.query.model.encoding.preprocessing)
            return group.holds(self.study, self.patients.values, cut)
        return (
            np.ones(len(self.patients), bool) if group is None else ~np.isnan(self._others[group])
        )

    @cached_property
    def _others(self) -> Mapping[str, Floats]:
        key, values = ("comparators", self.query.cohort), self.patients.values
        return self.rows.cached(key, lambda: comparator_positions(self.study, values))

    def _scores(self, view: View) -> Floats:
        if view.scorer not in self.study.kinds:
            return (self._others[view.scorer] - 0.5) * (GRID - 1) * STEP
        logits = self.query.model.logits(self.rows, view.scorer, self.query.cohort)
        return logits[:, self.study.predicted.index(view.outcome)]

    def _weighted(self, outcome: str) -> Floats:
        if outcome not in self._weights:
            censoring, own = self.query.censoring.get(outcome), self.outcomes[outcome]
            self._weights[outcome] = own.weights(self.study, self.patients.values, censoring)
        return self._weights[outcome]


class Evaluation(Statistic):
    """A statistic of a model in a cohort."""

    model: RiskModel
    cohort: Cohort
    censoring: dict[str, Censoring] = Field({})
    """For each outcome that some patient was censored for."""

    @abstractmethod
    def of(self, site: Evaluated) -> Sequence[Floats]: ...

    def sensitivity(self, study: Study) -> float:
        """None is claimed, since weights and bins follow from the other patients."""
        return np.inf

    def tally(self, rows: Rows) -> Floats:
        return np.concatenate(self.of(Evaluated(self, rows, alone=False)), axis=None, dtype=float)

    def alone(self, rows: Rows) -> Floats:
        return np.concatenate(self.of(Evaluated(self, rows, alone=True)), axis=None, dtype=float)
