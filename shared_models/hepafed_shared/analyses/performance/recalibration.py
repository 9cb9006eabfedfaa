"""Updates a finished model from its validation, which has already fitted what is needed.

The new log odds are intercept + slope × the old (Cox, 1958; Steyerberg and others, 2004). Both
come from the calibration regressions, which allow for censoring and competing events by their
weights. So recalibration asks nothing more of the sites, and costs no more privacy.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hepafed_shared.analyses.performance.assessment import Assessment, Performance
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.models.state import Head
from hepafed_shared.stats.estimate import Absent, Estimate
from hepafed_shared.study.schema import Study

WIDEST_ERROR = 0.35
"""Of an intercept or a slope. An intercept has it with about ten events, and is then known to
within a factor of two in the odds."""


@dataclass(frozen=True)
class Line:
    intercept: Estimate
    slope: Estimate

    def applied(self, head: Head) -> Head:
        """The threshold stays the same risk."""
        slope, intercept = round(self.slope.value, 4), round(self.intercept.value, 4)
        return Head(
            slope=slope * head.slope,
            intercept=slope * head.intercept + intercept,
            threshold=head.threshold,
        )


Lines = Mapping[str, Mapping[str, Line | Absent]]
"""By kind, then by outcome in the order of the heads."""


def lines_of(study: Study, found: Sequence[Assessment]) -> Lines:
    sloped = study.validation.recalibrate == "slope"
    return {
        kind: {each.outcome: _line(each.models[kind], sloped) for each in found}
        for kind in study.kinds
    }


def recalibrated(model: RiskModel, lines: Lines) -> RiskModel:
    """An outcome without a line keeps its risks."""
    fitted = {
        kind: own.with_heads(
            line.applied(head) if isinstance(line, Line) else head
            for head, line in zip(own.heads, lines[kind].values(), strict=True)
        )
        for kind, own in model.fitted.items()
    }
    return RiskModel(encoding=model.encoding, fitted=fitted)


def _line(found: Performance, sloped: bool) -> Line | Absent:
    own = found.calibration
    if isinstance(own.intercept, Absent):
        return own.intercept
    if (own.intercept.error or 0) > WIDEST_ERROR:
        return Absent.because("there are too few events to place the intercept")
    if not sloped:
        return Line(own.intercept, Estimate(1.0))
    if isinstance(own.slope, Absent):
        return own.slope
    if isinstance(own.line_intercept, Absent) or (own.slope.error or 0) > WIDEST_ERROR:
        return Absent.because(
            "there are too few events to place the slope; refit the intercept alone"
        )
    if own.slope.interval and own.slope.interval[0] <= 0:
        return Absent.because("the model does not clearly rank these patients better than chance")
    return Line(own.line_intercept, own.slope)
