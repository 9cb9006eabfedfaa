"""The map between outcomes: for each, a logistic regression on the others' predicted risks.

These stackers are fitted to the training rows by Newton's method, from sums. An explanation sets
one outcome's risk to its training median, and shows how each stacker's probability moves.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit

from hepafed_shared.arrays import Array, Floats, Frozen
from hepafed_shared.disclosure.gate import Gate, Measure
from hepafed_shared.models.labels import soft_labels
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.models.scores import Score, ScoreCounts
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, both, together
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.stats import glm
from hepafed_shared.stats.newton import Likelihood, Newton
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study

STEPS = 12
FEWEST_EVENTS = 20
"""A stacker needs this many patients with the outcome, and as many without."""
_CUTS = np.linspace(-12, 12, 481)


class Stacker(Frozen):
    intercept: Measure
    coefficients: dict[str, Measure]
    """By source outcome, on its calibrated risk."""

    def probability(self, risks: Mapping[str, float]) -> float:
        terms = (weight * risks[source] for source, weight in self.coefficients.items())
        return float(expit(self.intercept + sum(terms)))


class OutcomeMap(Frozen):
    medians: dict[str, Measure]
    stackers: dict[str, Stacker]
    """By destination. An outcome with too few events has none."""

    @classmethod
    def of(cls, results: Mapping[str, Any]) -> Self | str:
        """The map in a study's results, or the reason why there is none."""
        graph = results.get("graph", {})
        if graph.get("outcome_map"):
            return cls.model_validate(graph["outcome_map"])
        return str(graph.get("outcome_map_reason", "it is fitted for the graph model only"))

    def shifts(self, risks: Mapping[str, float]) -> dict[tuple[str, str], float]:
        """By source and destination: the change when the source's risk is set to its median."""
        return {
            (source, destination): stacker.probability({**risks, source: self.medians[source]})
            - stacker.probability(risks)
            for destination, stacker in self.stackers.items()
            for source in stacker.coefficients
        }


class StackerSums(Statistic):
    """The patients with and without the outcome, and the logistic likelihood. Never asked under DP.

    x holds the outcomes' risks, with 1 in the destination's own place.
    """

    score: Score
    coefficients: Array

    def size(self, study: Study) -> int:
        heads = len(study.predicted)
        if self.coefficients.shape != (heads,):
            raise ValueError("expected a coefficient for each outcome")
        return 3 + heads + heads**2

    def sensitivity(self, study: Study) -> float:
        return math.inf

    def tally(self, rows: Rows) -> Floats:
        x = expit(self.score.model.logits(rows, self.score.kind, "counted"))
        x[:, head := rows.study.predicted.index(self.score.outcome)] = 1
        y = soft_labels(rows, self.score.model.encoding, "counted")[:, head]
        x, y = x[usable := np.isfinite(y + x.sum(1))], y[usable]
        found = glm.likelihood("logistic", x, y, self.coefficients)
        return np.asarray(np.r_[y.sum(), (1 - y).sum(), found.flat()])


def left_out(study: Study) -> str | None:
    """Why the study fits no map, if so."""
    if len(study.predicted) < 2:
        return "the model predicts one outcome"
    if study.private:
        return "the outcomes' risks are too alike to tell apart within the privacy budget"
    return None


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    heads, groups = 0 if left_out(study) else len(study.predicted), (roles.training,)
    purpose = "totals that relate each outcome to the other outcomes' predicted risks"
    yield Release("outcome map", purpose, StackerSums, groups, times=heads * STEPS)
    yield Release(
        "median risks",
        "a histogram of the training patients' predicted risks, for their median",
        ScoreCounts,
        groups,
        times=heads,
        fixed={"cohort": "training", "by_outcome": False},
    )


def fit_outcome_map(
    plan: Plan, model: RiskModel, base_rates: Mapping[str, float]
) -> Program[OutcomeMap]:
    kind = plan.study.model.kind
    scores = [Score(model=model.only(kind), kind=kind, outcome=name) for name in base_rates]
    medians, stackers = yield from both(
        together({score.outcome: _median(plan, score) for score in scores}),
        together({s.outcome: _stacker(plan, s, base_rates[s.outcome]) for s in scores}),
    )
    return OutcomeMap(medians=medians, stackers={k: own for k, own in stackers.items() if own})


def _median(plan: Plan, score: Score) -> Program[float]:
    """The middle of the bin that holds it, which is no patient's own score."""
    query = ScoreCounts(score=score, cohort="training", cuts=_CUTS, by_outcome=False)
    counts = (yield from plan.ask("median risks", query)).values
    step = _CUTS[1] - _CUTS[0]
    centre = _CUTS[0] + step * (np.searchsorted(counts.cumsum(), counts.sum() / 2) - 0.5)
    return round(float(expit(centre)), 5)


def _stacker(plan: Plan, score: Score, base_rate: float) -> Program[Stacker | None]:
    """With a standard normal prior on each coefficient but the intercept, as in scikit-learn."""
    names = plan.study.predicted
    own = np.array(names) == score.outcome
    newton = Newton(own * logit(base_rate), np.diag(1.0 * ~own), 0.01, STEPS)
    while newton.fit is None:
        query = StackerSums(score=score, coefficients=newton.point)
        patients, sums = np.split((yield from plan.ask("outcome map", query)).values, [2])
        if patients.min() < FEWEST_EVENTS or Gate.of(plan.study).small(*patients):
            return None
        newton.update(Likelihood.of(sums))
    rounded = {
        name: round(float(weight), 2) for name, weight in zip(names, newton.point, strict=True)
    }
    return Stacker(intercept=rounded.pop(score.outcome), coefficients=rounded)
