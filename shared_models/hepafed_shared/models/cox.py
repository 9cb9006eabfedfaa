"""Cox's proportional hazards, with a baseline hazard that is constant within short intervals.

The intervals hold about equally many events, and each patient's exact time at risk counts, so the
coefficients are those of the partial likelihood to a small part of a standard error. Where events
compete, each cause has a model of its own, and the two combine into a cumulative incidence.
"""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import logit

from hepafed_shared.arrays import Floats
from hepafed_shared.errors import HepafedError
from hepafed_shared.models import equation
from hepafed_shared.models.base_rates import BaseRates
from hepafed_shared.models.equation import Equation
from hepafed_shared.models.fitting import Fitting
from hepafed_shared.models.hazards import cumulative, factors, incidence
from hepafed_shared.models.kind import ModelKind, RiskFunction, Trainer, Training
from hepafed_shared.models.labelling import fit_hazard
from hepafed_shared.models.regression import exact, uncounted
from hepafed_shared.models.state import Fitted, Hazard, Head
from hepafed_shared.models.timelines import timed
from hepafed_shared.protocol.held_out import uncounted_share
from hepafed_shared.protocol.outcomes import COMPETING, EVENT
from hepafed_shared.protocol.program import Program, together
from hepafed_shared.protocol.release import Release
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study

_NUDGE = 1e-5


class Cox(RiskFunction):
    """The weights are the log hazard ratios, by head, cause and column. Each cause that has a model
    also has the arrays "HEAD CAUSE cuts", "… log rates" and, with hazard ratios, "… covariance".
    """

    title = "Cox model"
    recipes: ClassVar[dict[str, dict[str, dict[str, Any]]]] = {
        # Only enough of a ridge to keep a level without events finite.
        recipe: {"training": {"ridge": 0.1}}
        for recipe in ("default", "paper")
    }

    @classmethod
    def check(cls, study: Study) -> None:
        if lacking := [name for name in study.predicted if name not in timed(study)]:
            raise HepafedError(
                f"outcomes.{lacking[0]}: a Cox model needs each predicted outcome's time and "
                "horizon. Give both, or set this outcome's role to 'report'."
            )

    def predict(self, fitted: Fitted, values: pd.DataFrame) -> Floats:
        columns = self.encoding.preprocessing.apply(self.study, values, "linear")
        each = [self._hazards(fitted, head) for head in range(self.heads)]
        return np.column_stack(
            [self._log_odds(h, own, factors(own, columns)) for h, own in enumerate(each)]
        )

    def standard_errors(self, fitted: Fitted, values: pd.DataFrame) -> Floats:
        """By the delta method. The causes' likelihoods are apart, so their errors are too."""
        columns = self.encoding.preprocessing.apply(self.study, values, "linear")
        variances = np.zeros((len(values), self.heads))
        for head in range(self.heads):
            hazards = self._hazards(fitted, head)
            base = self._log_odds(head, hazards, own := factors(hazards, columns))
            for cause, hazard in enumerate(hazards):
                if (covariance := fitted.arrays.get(f"{head} {cause} covariance")) is None:
                    continue
                slopes = []
                for nudge in np.eye(len(hazard.log_rates)) * _NUDGE:
                    moved = hazard.model_copy(update={"log_rates": hazard.log_rates + nudge})
                    nudged = [moved if other is hazard else other for other in hazards]
                    slopes.append((self._log_odds(head, nudged, own) - base) / _NUDGE)
                gradient = np.column_stack([*slopes, np.sum(slopes, axis=0)[:, None] * columns])
                variances[:, head] += (gradient @ covariance * gradient).sum(axis=1)
        return np.sqrt(np.maximum(variances, 0))

    def equations(self, fitted: Fitted) -> list[Equation]:
        preprocessing, found = self.encoding.preprocessing, []
        for head, (name, horizon) in enumerate(timed(self.study).items()):
            hazards = self._hazards(fitted, head)
            cuts = np.concatenate([own.cuts for own in hazards])
            times = np.unique(np.r_[cuts[cuts < horizon], horizon])
            own = factors(hazards, preprocessing.imputed("linear")[None])
            for cause, (hazard, factor) in enumerate(zip(hazards, own, strict=True)):
                covariance, first = (
                    fitted.arrays.get(f"{head} {cause} covariance"),
                    len(hazard.log_rates),
                )
                part = None if covariance is None else covariance[first:, first:]
                terms = equation.terms(preprocessing, "linear", hazard.coefficients, part)
                baseline = np.array([times, cumulative(hazard, times) * factor])
                found.append(Equation(name, terms, baseline=baseline, competing=bool(cause)))
        return found

    def check_state(self, fitted: Fitted) -> None:
        reference = self.encoding.preprocessing.imputed("linear")[None]
        if fitted.weights.shape != (self.heads, 2, reference.size):
            raise ValueError("the weights do not fit the columns")
        for head in range(self.heads):
            factors(self._hazards(fitted, head), reference)

    def _hazards(self, fitted: Fitted, head: int) -> list[Hazard]:
        return [
            Hazard(
                cuts=fitted.arrays[f"{head} {cause} cuts"],
                log_rates=fitted.arrays[f"{head} {cause} log rates"],
                coefficients=fitted.weights[head, cause],
            )
            for cause in range(1 + (f"{head} 1 cuts" in fitted.arrays))
        ]

    def _log_odds(self, head: int, hazards: Sequence[Hazard], own: Sequence[Floats]) -> Floats:
        horizon = list(timed(self.study).values())[head]
        return np.asarray(logit(incidence(hazards, own, 0, horizon).clip(1e-12, 1 - 1e-12)))


def _fit(fitting: Fitting, function: Cox, rates: BaseRates) -> Program[Training[None]]:
    study, labellings = function.study, function.encoding.labellings
    yield from fitting.prepare("linear")
    sources = [labellings[name].outcome or name for name in study.predicted]
    causes = [
        (n, status)
        for n in dict.fromkeys(sources)
        for status in fitting.timelines[n].causes(study, n)
    ]
    share = fitting.take(1) / len(causes)
    fits = yield from together(
        {
            (name, status): fit_hazard(fitting, name, status, "linear", share, whole=True)
            for name, status in causes
        }
    )
    weights = np.zeros((function.heads, 2, len(fitting.preprocessing.imputed("linear"))))
    arrays: dict[str, Floats] = {}
    for head, source in enumerate(sources):
        for cause, status in enumerate((EVENT, COMPETING)):
            if (source, status) in fits:
                hazard, fit = fits[source, status]
                weights[head, cause] = hazard.coefficients
                own = {"cuts": hazard.cuts, "log rates": hazard.log_rates}
                own |= {"covariance": fit.covariance} if fit else {}
                arrays |= {f"{head} {cause} {name}": array for name, array in own.items()}
    fitted = Fitted(weights=weights, heads=(Head(),) * function.heads, arrays=arrays)
    return Training(function.encoding, fitted, None)


def _releases(study: Study, roles: Roles) -> Iterator[Release]:
    sets, fits = roles.training_sets, 2 * len(study.predicted) * bool(uncounted_share(study))
    yield Release(
        uncounted.RELEASE,
        "the gradient and curvature of the hazard ratios, in the rest of the training cohort",
        uncounted.UncountedRegression,
        sets,
        len(sets) * fits * exact.MOST_UNCOUNTED_QUERIES,
    )


KIND = ModelKind(Cox, Trainer("cox", _fit, _releases, form="linear", labelled=False))
