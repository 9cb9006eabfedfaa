"""All that is said of one patient. The pages show it, and the JSON endpoint returns it."""

from typing import Literal

from pydantic import Field

from hepafed_shared.arrays import Frozen


class Doubt(Frozen):
    """Something to check, and the inputs to check it in."""

    fields: list[str]
    text: str
    advice: str | None = Field(None, exclude=True)
    """What stands beside each field, if not the text."""


class Reason(Frozen):
    name: str
    label: str
    value: str
    """In the unit that it was given in, or the level."""
    imputed: bool
    shap: float
    """In log odds."""


class Reasons(Frozen):
    """`base` and the SHAP values add up to the log odds of the risk."""

    base: float
    factors: tuple[Reason, ...]
    """The largest first."""


class Risk(Frozen):
    label: str
    horizon: str | None
    risk: float | None = None
    """None where the patient has already had the outcome."""
    group: Literal["low", "high"] | None = None
    threshold: float
    interval: tuple[float, float] | None = None
    """At 95%, where the model kind gives one."""
    observed: float | None = None
    """How often patients of about this risk had the outcome at the held-out sites."""
    note: str | None = None
    """Why there is no risk."""
    reasons: Reasons | None = None


class ClinicalValue(Frozen):
    label: str
    version: str
    value: float | None
    """None where an ingredient is missing, since nothing is imputed for a score."""
    text: str


class Removal(Frozen):
    name: str
    label: str
    changes: dict[str, float]
    """By outcome: the risk without the comorbidity, less the risk with it."""


class Shift(Frozen):
    source: str
    destination: str
    change: float
    """In the destination's stacked probability, with the source's risk set to its median."""


class GraphViews(Frozen):
    group: str
    own_graph: bool
    """False where the group uses the graph of all patients."""
    removals: tuple[Removal, ...]
    outcome_map: tuple[Shift, ...]
    no_outcome_map: str | None
    """Why the study fitted none."""


class Assessment(Frozen):
    outcomes: dict[str, Risk]
    inputs: dict[str, str]
    """What was scored, in words."""
    imputed: dict[str, str]
    """Each missing input, and what stood in for it."""
    scores: dict[str, ClinicalValue]
    caution: str | None
    """Set where the study would not have admitted the patient."""
    queries: tuple[Doubt, ...]
    """Values that are possible, but more likely a slip."""
    notices: tuple[str, ...]
    checksum: str
    """The model's, as in its card."""
    graph: GraphViews | None = None

    @property
    def at_risk(self) -> list[str]:
        return [name for name, own in self.outcomes.items() if own.risk is not None]
