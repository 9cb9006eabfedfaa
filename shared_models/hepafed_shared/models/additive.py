"""Logistic regression and the spline model: log odds that add up one term for each input.

The weights are a matrix, flattened: a row for each column and then one of intercepts, with a column
for each head.
"""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from hepafed_shared.arrays import Floats
from hepafed_shared.models import equation
from hepafed_shared.models.base_rates import BaseRates
from hepafed_shared.models.columns import columns_of, weighted
from hepafed_shared.models.equation import Equation
from hepafed_shared.models.fitting import Fitting
from hepafed_shared.models.kind import ModelKind, RiskFunction, Trainer, Training
from hepafed_shared.models.regression.borrowing import borrowed
from hepafed_shared.models.regression.design import Design
from hepafed_shared.models.regression.made_up import made_up_values
from hepafed_shared.models.regression.table import Target
from hepafed_shared.models.state import Fitted, Head
from hepafed_shared.protocol.preprocessing import Form, from_model_scale
from hepafed_shared.protocol.program import Program, together
from hepafed_shared.protocol.rows import Cohort, Rows
from hepafed_shared.stats import glm
from hepafed_shared.stats.newton import Fit, Newton
from hepafed_shared.study.columns import Number


class Additive(RiskFunction):
    form: ClassVar[Form]
    tolerance: ClassVar[float]
    """In standard errors, where Newton's method stops."""

    @cached_property
    def _size(self) -> int:
        """A head's weights."""
        return len(self.encoding.preprocessing.imputed(self.form)) + 1

    def predict(self, fitted: Fitted, values: pd.DataFrame) -> Floats:
        return self.log_odds(fitted.weights, self._columns(values))

    def predict_cohort(self, fitted: Fitted, rows: Rows, cohort: Cohort) -> Floats:
        columns = columns_of(rows, self.encoding.preprocessing, self.form, cohort)
        return self.log_odds(fitted.weights, columns)

    def log_odds(self, weights: Floats, columns: Floats) -> Floats:
        heads = weights.reshape(columns.shape[1] + 1, self.heads).T
        return np.column_stack([weighted(columns, own[:-1]) + own[-1] for own in heads])

    def standard_errors(self, fitted: Fitted, values: pd.DataFrame) -> Floats | None:
        if (covariances := fitted.arrays.get("covariances")) is None:
            return None
        x = np.column_stack([self._columns(values), np.ones(len(values))])
        variances = np.column_stack([(x @ own * x).sum(axis=1) for own in covariances])
        return np.asarray(np.sqrt(np.maximum(variances, 0)))

    def shapley(self, fitted: Fitted, values: pd.DataFrame, players: Mapping[str, int]) -> Floats:
        columns, weights = self._columns(values), fitted.weights.reshape(-1, self.heads)
        gaps = columns[0] - columns[1:].mean(axis=0)
        found = np.zeros((self.heads, max(players.values()) + 1))
        for name, own in self.encoding.preprocessing.slices(self.form).items():
            found[:, players[name]] += gaps[own] @ weights[own]
        return found

    def equations(self, fitted: Fitted) -> list[Equation]:
        preprocessing, found = self.encoding.preprocessing, []
        reference, covariances = (
            np.r_[preprocessing.imputed(self.form), 1],
            fitted.arrays.get("covariances"),
        )
        for index, (name, head) in enumerate(zip(self.study.predicted, fitted.heads, strict=True)):
            own = fitted.weights.reshape(-1, self.heads)[:, index].astype(float) * head.slope
            own[-1] += head.intercept
            covariance = None if covariances is None else covariances[index] * head.slope**2
            terms = equation.terms(preprocessing, self.form, own, covariance)
            found.append(Equation(name, terms, equation.estimate(reference, own, covariance)))
        return found

    def check_state(self, fitted: Fitted) -> None:
        size = self._size
        shapes = [fitted.weights.shape, *(own.shape for own in fitted.arrays.values())]
        if shapes != [(size * self.heads,), (self.heads, size, size)][: len(shapes)]:
            raise ValueError("the weights do not fit the columns")

    def fit(
        self,
        fitting: Fitting,
        rates: BaseRates,
        part: float = 1.0,
        *,
        covariances: bool = False,
        borrowing: bool = False,
    ) -> Program[Fitted]:
        """On all training rows, with this part of any privacy budget that is left.

        With `borrowing` the outcomes learn from each other, which the covariances do not allow for.
        """
        yield from fitting.prepare(self.form)
        labellings, names = self.encoding.labellings, self.study.predicted
        sources = {n: labellings[n].outcome if n in labellings else n for n in names}
        own = [index for index, name in enumerate(names) if sources[name] == name]
        share, starts = fitting.take(part) / max(len(own), 1), logit(rates.shares)
        fits = yield from together(
            {
                names[i]: fitting.regress(
                    Target(encoding=self.encoding, form=self.form, outcome=names[i]),
                    starts[i, None],
                    (rates.known * rates.shares * (1 - rates.shares))[i, None],
                    share,
                    self.tolerance,
                    covariances,
                )
                for i in own
            }
        )
        size, fits = self._size, borrowed(fits, fitting.correlations) if borrowing else fits
        heads = [
            fits.get(sources[name] or "")
            or Fit(np.eye(size)[0] * start, np.zeros((size, size)), {})
            for name, start in zip(names, starts, strict=True)
        ]
        weights = np.roll([head.coefficients for head in heads], -1, axis=1).T.ravel()
        matrices = np.roll([head.covariance for head in heads], (-1, -1), axis=(1, 2))
        arrays = {"covariances": matrices} if covariances else {}
        return Fitted(weights=weights, heads=(Head(),) * self.heads, arrays=arrays)

    def imitating(self, other: RiskFunction, fitted: Fitted) -> Fitted:
        """The nearest model of this kind to another, on made-up patients. It asks nothing of the
        sites, so it costs no privacy."""
        study, values = self.study, made_up_values(self.encoding.preprocessing)
        for name in values:
            if isinstance(variable := study.inputs[name], Number):
                values[name] = from_model_scale(variable, values[name])
        patients = pd.DataFrame(values).reindex(columns=list(study.columns))
        risks = np.nan_to_num(expit(fitted.calibrated(other.predict(fitted, patients))), nan=0.5)
        free = np.r_[Design.of(self.encoding.preprocessing, self.form).free, True]
        x = np.column_stack([self._columns(patients), np.ones(len(patients))])[:, free]
        weights = np.zeros((len(free), self.heads))
        for head, own in enumerate(risks.T):
            newton = Newton(np.zeros(x.shape[1]), np.diag(free[free] * 0.1), 1e-4)
            weights[free, head] = newton.run(
                partial(glm.likelihood, "logistic", x, own)
            ).coefficients
        # Rounded, so that a run can resume where a matrix product's last bit differs.
        return Fitted(weights=weights.ravel().round(6), heads=(Head(),) * self.heads)

    def _columns(self, values: pd.DataFrame) -> Floats:
        return self.encoding.preprocessing.apply(self.study, values, self.form)


class Logistic(Additive):
    """Also the yardstick that every study fits beside its own model."""

    title = "Logistic regression"
    form = "linear"
    tolerance = 1e-3


class Spline(Additive):
    """Each number's term is a curve, straight between knots and level beyond the outer ones."""

    title = "Spline model"
    form = "knots"
    tolerance = 0.15


def _fit(fitting: Fitting, function: Additive, rates: BaseRates) -> Program[Training[None]]:
    fitted = yield from function.fit(fitting, rates, covariances=True)
    return Training(function.encoding, fitted, None)


LOGISTIC = ModelKind(Logistic, Trainer("logistic", _fit, form="linear"))
SPLINE = ModelKind(Spline, Trainer("spline", _fit))
