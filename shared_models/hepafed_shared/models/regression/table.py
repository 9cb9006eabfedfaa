"""The rows of one regression at a site."""

from dataclasses import dataclass

import numpy as np

from hepafed_shared.arrays import Array, Floats, Frozen
from hepafed_shared.disclosure.sizing import Overlaps
from hepafed_shared.models.columns import columns_of
from hepafed_shared.models.hazards import exposures
from hepafed_shared.models.labels import soft_labels
from hepafed_shared.models.regression.design import Design
from hepafed_shared.models.state import Encoding
from hepafed_shared.protocol.outcomes import FollowUp
from hepafed_shared.protocol.preprocessing import Form
from hepafed_shared.protocol.rows import Cohort, Rows
from hepafed_shared.stats import glm
from hepafed_shared.stats.glm import Family

MOST_INTERVALS = 64


@dataclass(frozen=True, repr=False)  # A repr would put patient values into errors and logs.
class Table:
    """A patient has a response for each intercept: one, or for hazards one an interval of time."""

    family: Family
    columns: Floats
    usual: Floats
    """Each column's commonest value. `sizing.Overlaps` counts the patients who differ from it."""
    responses: Floats
    weights: Floats
    """Of each response. For hazards it is the time at risk, and the response is events over it."""

    def overlaps(self, columns: tuple[int, ...]) -> Floats:
        unusual = abs(self.columns - self.usual)[:, list(columns)] > 1e-9
        return Overlaps.tally(unusual[self.weights.any(axis=1)])

    def terms(self, predictor: Floats, intercepts: Floats) -> tuple[float, Floats, Floats]:
        """The log likelihood, and each response's weighted residual and variance."""
        with np.errstate(all="ignore"):
            shifted = predictor[:, None] + intercepts
            value, residual, variance = glm.terms(
                self.family, shifted.ravel(), self.responses.ravel()
            )
            weights = self.weights.ravel()
            return (
                float(value @ weights),
                (residual * weights).reshape(shifted.shape),
                (variance * weights).reshape(shifted.shape),
            )


class Cause(Frozen):
    """A piecewise-exponential model of one cause: Cox's, with the baseline in steps."""

    status: int
    cuts: Array
    until: float | None
    """Follow-up is cut off here."""
    tied: tuple[int, ...] = ()
    """The intervals whose events all come at about one time, as with times in whole years. Each
    event is then at risk for half of the interval, which is close to Efron's rule for ties."""


class Target(Frozen):
    """A model's regression on the training rows: of a head's labels, or of a cause's hazard."""

    encoding: Encoding
    form: Form
    outcome: str
    cause: Cause | None = None

    @property
    def intercepts(self) -> int:
        if self.cause and (self.cause.cuts.ndim != 1 or self.cause.cuts.size >= MOST_INTERVALS):
            raise ValueError("too many intervals")
        return len(self.cause.cuts) + 1 if self.cause else 1

    def table(self, rows: Rows, at_risk_in: Cohort = "counted") -> Table:
        preprocessing = self.encoding.preprocessing
        # A hazard's gradient and curvature add up to the count of its events.
        cohort: Cohort = at_risk_in if self.cause else "training"
        columns = columns_of(rows, preprocessing, self.form, cohort)
        usual = Design.of(preprocessing, self.form).usual
        if self.cause is None:
            head = rows.study.predicted.index(self.outcome)
            labels = soft_labels(rows, self.encoding, "training")[:, head, None]
            return Table("logistic", columns, usual, np.nan_to_num(labels), 1.0 * ~np.isnan(labels))
        seen = FollowUp.of(rows.of(cohort), self.outcome).until(self.cause.until or np.inf)
        cuts, time = np.sort(self.cause.cuts), seen.time
        if (
            rows.study.private
        ):  # Noise hides the ties, so a whole time stands for its unit's middle.
            time = time - 0.5 * ((seen.status > 0) & (time % 1 == 0))
        # Time 0 counts as nearly all of a timeline's first cell, or its rate would be infinite.
        time = np.maximum(time, 9e-4 * (rows.study.outcomes[self.outcome].horizon or 1))
        at_risk = np.nan_to_num(exposures(cuts, 0, time))
        ended = np.searchsorted(cuts, time)[:, None] == np.arange(len(cuts) + 1)
        events = ended & (seen.status == self.cause.status)[:, None]
        widths = exposures(cuts, 0, self.cause.until or np.inf)
        halved = events & np.isin(np.arange(len(cuts) + 1), self.cause.tied)
        at_risk = np.where(halved, np.where(np.isfinite(widths), widths, at_risk) / 2, at_risk)
        rates = events / np.maximum(at_risk, 1e-300)
        fitted = rows.fitted(cohort, self.encoding.aside)[:, None]
        return Table("poisson", columns, usual, rates, at_risk * fitted)
