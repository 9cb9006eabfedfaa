"""The risk from which a patient is at high risk, for risks that are calibrated."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit, logit

from hepafed_shared.models.base_rates import BaseRates
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.models.scores import Score, ScoreCounts
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, together
from hepafed_shared.protocol.release import Release
from hepafed_shared.study.proposal import Roles, Sites
from hepafed_shared.study.schema import Study


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    heads = len(roles.training_sets) * len(study.kinds) * len(study.predicted)
    yield Release(
        "thresholds",
        "a histogram of the training patients' predicted risks",
        ScoreCounts,
        roles.training_sets,
        times=heads * (study.training.threshold == "f1"),
        fixed={"cohort": "training", "by_outcome": False},
        share=2,
    )


def with_thresholds(
    plan: Plan, sites: Sites, model: RiskModel, rates: BaseRates
) -> Program[RiskModel]:
    names = plan.study.predicted
    found = yield from together(
        {
            (kind, name): _threshold(
                plan, sites, Score(model=model.only(kind), kind=kind, outcome=name), float(rate)
            )
            for kind in model.fitted
            for name, rate in zip(names, rates.shares, strict=True)
        }
    )
    fitted = {
        kind: own.with_heads(
            head.model_copy(update={"threshold": found[kind, name]})
            for name, head in zip(names, own.heads, strict=True)
        )
        for kind, own in model.fitted.items()
    }
    return RiskModel(encoding=model.encoding, fitted=fitted)


def _threshold(plan: Plan, sites: Sites, score: Score, base_rate: float) -> Program[float]:
    """Youden's index is greatest at the base rate, and F1 at half of that F1 (Lipton, 2014).

    For F1 the risks stand in for the labels, which are too few to place a rare outcome's threshold.
    """
    if plan.study.training.threshold == "youden":
        return base_rate
    step = 0.5 if plan.study.private else 0.1
    cuts = logit(base_rate) + np.arange(-2, 4 + step / 2, step)
    query = ScoreCounts(score=score, cohort="training", cuts=cuts, by_outcome=False)
    total = yield from plan.ask("thresholds", query, sites)
    counts = np.where(total.values > 2 * total.noise, total.values, 0)[::-1]
    hits = np.cumsum(counts * expit(np.r_[cuts[0] - step, cuts] + step / 2)[::-1])
    best = np.max(2 * hits / np.maximum(counts.cumsum() + hits[-1], 1))
    return max(round(float(best) / 2, 3), 0.001) if best else base_rate
