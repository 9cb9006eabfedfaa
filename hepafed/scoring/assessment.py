"""All that is said of one patient. The pages show it, and the JSON endpoint returns it."""

from typing import Literal

from hepafed_shared.arrays import Frozen


class Reason(Frozen):
    name: str
    label: str
    value: str
    """In the variable's own unit or level."""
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
    risk: float
    group: Literal["low", "high"]
    threshold: float
    reasons: Reasons | None = None


class ClinicalValue(Frozen):
    label: str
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
    imputed: dict[str, str]
    """Each missing input, and what stood in for it."""
    scores: dict[str, ClinicalValue]
    caution: str | None
    """Set where the study would not have admitted the patient."""
    notices: tuple[str, ...]
    graph: GraphViews | None = None
