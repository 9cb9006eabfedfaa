"""Recalibrates a network, whose risks are not a likelihood's peak as a regression's are.

Training ends by refitting each intercept, which clipping and class weights leave biased. For a
network that was trained from scratch, Platt scaling follows on the tuning rows alone. A prior
holds it near the identity, so that a few tuning rows, or noisy sums, cannot make the risks worse.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import expit, logit

from hepafed_shared.arrays import Floats
from hepafed_shared.models.base_rates import BaseRates
from hepafed_shared.models.labels import soft_labels
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.models.scores import Score
from hepafed_shared.models.state import Head
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, together
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Cohort, Rows
from hepafed_shared.stats.newton import Likelihood, Newton
from hepafed_shared.study.proposal import Roles, Sites
from hepafed_shared.study.schema import Study

REACH = 4.0
"""A score counts up to this many log odds from the base rate's."""
PRIOR_SD = np.array([0.15, 0.25 * REACH])
"""Of Platt scaling's shift at the base rate, and of its change in slope over the reach."""
BLUR = 1.0
"""The tuning rows may be few, and so may the training rows that they leave."""
_REFITS = 3


def _labelled(score: Score, rows: Rows, cohort: Cohort) -> tuple[Floats, Floats]:
    scores, head = score.of(rows, cohort), rows.study.predicted.index(score.outcome)
    labels = soft_labels(rows, score.model.encoding, cohort)[:, head]
    usable = np.isfinite(scores + labels)
    return scores[usable], labels[usable]


class ResidualTotal(Statistic):
    """The training patients' labels less their risks."""

    score: Score

    def size(self, study: Study) -> int:
        return 1

    def sensitivity(self, study: Study) -> float:
        return (
            1.0 if study.private else math.inf
        )  # Without privacy, labels follow the site's events.

    def blur(self, study: Study, answer: Floats) -> Floats:
        return np.full(len(answer), BLUR)

    def tally(self, rows: Rows) -> Floats:
        scores, labels = _labelled(self.score, rows, "training")
        return np.array([(labels - expit(scores)).sum()])


class Residuals(Statistic):
    """Σr, Σru, Σw, Σwu and Σwu² over the tuning rows.

    r is the label less the risk p, w is p(1 − p), and u is the score's distance from `centre` in
    reaches. So |r| and |u| are at most 1, and w at most ¼.
    """

    score: Score
    centre: float

    def size(self, study: Study) -> int:
        return 5

    def sensitivity(self, study: Study) -> float:
        return math.sqrt(2 + 3 / 16) if study.private else math.inf

    def blur(self, study: Study, answer: Floats) -> Floats:
        return np.full(len(answer), BLUR)

    def tally(self, rows: Rows) -> Floats:
        scores, labels = _labelled(self.score, rows, "tuning")
        risk, u = expit(scores), np.clip((scores - self.centre) / REACH, -1, 1)
        r, w = labels - risk, risk * (1 - risk)
        return np.array([r.sum(), r @ u, w.sum(), w @ u, w @ u**2])


def _platt_steps(study: Study) -> int:
    """A spline model that a network starts from has seen the tuning rows."""
    if study.training.start == "spline" or not study.validation.tuning_share:
        return 0
    return 1 if study.private else 4


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    sets = roles.training_sets
    heads = len(sets) * len(study.predicted)
    yield Release(
        "intercepts",
        "the training patients' outcomes less their predicted risks, in total",
        ResidualTotal,
        sets,
        times=heads * _REFITS,
        share=6,
        skippable=True,
    )
    yield Release(
        "calibration",
        "totals of predicted and observed risk in the tuning rows",
        Residuals,
        sets,
        times=heads * _platt_steps(study),
        share=4,
        skippable=True,
    )


def calibrate(plan: Plan, sites: Sites, model: RiskModel, rates: BaseRates) -> Program[RiskModel]:
    outcomes = range(len(plan.study.predicted))
    heads = yield from together(
        {
            (kind, index): _HeadFit(plan, sites, model, kind, index, rates).run()
            for kind in model.fitted
            for index in outcomes
        }
    )
    fitted = {
        kind: own.with_heads(heads[kind, index] for index in outcomes)
        for kind, own in model.fitted.items()
    }
    return RiskModel(encoding=model.encoding, fitted=fitted)


class _HeadFit:
    def __init__(
        self, plan: Plan, sites: Sites, model: RiskModel, kind: str, index: int, rates: BaseRates
    ) -> None:
        self.plan, self.sites, self.model, self.kind = plan, sites, model, kind
        self.outcome = plan.study.predicted[index]
        self.known, self.events = float(rates.known[index]), float(rates.events[index])
        self.base_rate = float(rates.shares[index])
        self.centre = float(logit(self.base_rate))

    def run(self) -> Program[Head]:
        if (own := self.model.encoding.labellings.get(self.outcome)) and own.outcome is None:
            # Nothing was learnt, and a refitted intercept would give back the few events.
            return Head(slope=0.0, intercept=self.centre)
        offset = yield from self._refit_intercept()
        slope, intercept = yield from self._platt(offset)
        return Head(slope=slope, intercept=intercept)

    def _score(self, slope: float, intercept: float) -> Score:
        heads = (Head(slope=slope, intercept=intercept),) * len(self.plan.study.predicted)
        fitted = self.model.fitted[self.kind].with_heads(heads)
        model = RiskModel(encoding=self.model.encoding, fitted={self.kind: fitted})
        return Score(model=model, kind=self.kind, outcome=self.outcome)

    def _refit_intercept(self) -> Program[float]:
        """Moves the mean risk to the base rate, by as much as the noise lets the gap be known."""
        offset, doubt = 0.0, 1.0
        for _ in range(_REFITS):
            query = ResidualTotal(score=self._score(1.0, offset))
            total = yield from self.plan.ask("intercepts", query, self.sites)
            noise = total.noise or BLUR
            floor = min(noise, self.known / 2)
            mean = np.clip(self.events - total.values[0], floor, self.known - floor) / self.known
            error = (noise / (self.known * mean * (1 - mean))) ** 2
            trust = doubt / (doubt + error)
            offset += float(trust * (logit(self.events / self.known) - logit(mean)))
            doubt = doubt * (1 - trust) + 0.05
        return offset

    def _platt(self, offset: float) -> Program[tuple[float, float]]:
        change: Floats = np.zeros(2)
        prior = np.diag(PRIOR_SD**-2)
        slope, intercept = 1.0, offset
        for _ in range(_platt_steps(self.plan.study)):
            query = Residuals(score=self._score(slope, intercept), centre=self.centre)
            total = yield from self.plan.ask("calibration", query, self.sites)
            # The sites' u carries the present slope and shift; ours is the unscaled network's.
            r, ru, w, wu, wuu = total.values
            ours = np.array([[1, 0], [-change[0] / (REACH * slope), 1 / slope]])
            gradient = ours @ [r, ru]
            information = _positive(ours @ np.array([[w, wu], [wu, wuu]]) @ ours.T)
            # Noise in the gradient leaves this part of the information.
            kept = information @ np.linalg.pinv(
                information + (total.noise or BLUR) ** 2 * np.eye(2)
            )
            newton = Newton(change, prior)
            newton.update(Likelihood(0, kept @ gradient, kept @ information))
            change = newton.point
            change[1] = max(change[1], -0.9 * REACH)  # Calibration never reverses the ranking.
            slope = float(1 + change[1] / REACH)
            intercept = float(slope * (offset - self.centre) + self.centre + change[0])
        return slope, intercept


def _positive(matrix: Floats) -> Floats:
    """The nearest positive semi-definite matrix, which noise can take the information out of."""
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors * np.maximum(values, 0) @ vectors.T)
