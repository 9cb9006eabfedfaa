"""Each clinical score: its title, its range and what it needs."""

from dataclasses import dataclass

from hepafed_shared.study.columns import Category, Number, Variable
from hepafed_shared.study.declarations import Declarations

UNITS = {
    "bilirubin": "mg/dL",
    "creatinine": "mg/dL",
    "albumin": "g/dL",
    "inr": "ratio",
    "sodium": "mmol/L",
}
"""What the formulas take."""


@dataclass(frozen=True)
class ClinicalScore:
    """A higher value is a worse prognosis in every score."""

    title: str
    range: tuple[float, float]
    needs: tuple[str, ...]
    """Keys of the study's [scores]."""
    version: str
    """Which of the published forms it is, for whoever reads one patient's score."""


_MELD = ("bilirubin", "inr", "creatinine")
_CHILD_PUGH = ("bilirubin", "albumin", "inr", "ascites", "encephalopathy")

SCORES = {
    "meld": ClinicalScore("MELD", (6, 40), _MELD, "UNOS before 2016, with no sodium"),
    "meld_na": ClinicalScore("MELD-Na", (6, 40), (*_MELD, "sodium"), "OPTN 2016"),
    "meld_3": ClinicalScore(
        "MELD 3.0", (6, 40), (*_MELD, "sodium", "albumin", "female"), "Kim 2021, for adults"
    ),
    "child_pugh": ClinicalScore("Child-Pugh", (5, 15), _CHILD_PUGH, "Pugh 1973, with the INR"),
    "albi": ClinicalScore("ALBI", (-6, 2), ("bilirubin", "albumin"), "Johnson 2015"),
    "baveno_vii": ClinicalScore(
        "Baveno VII", (0, 1), (*_CHILD_PUGH, "active_bleeding"), "the criteria for pre-emptive TIPS"
    ),
}


def scores_of(study: Declarations) -> dict[str, ClinicalScore]:
    """The scores whose ingredients the study's [scores] all names."""
    return {
        name: score
        for name, score in SCORES.items()
        if all(getattr(study.scores, need) for need in score.needs)
    }


def comparators_of(study: Declarations) -> dict[str, str]:
    """The title of each score that the models are compared with: the built-in ones that the study
    can compute, then those of its [comparators]."""
    held = {
        name: study.columns[own.variable].label or name for name, own in study.comparators.items()
    }
    return {name: score.title for name, score in scores_of(study).items()} | held


def score_variables(study: Declarations) -> dict[str, Variable]:
    """The study's scores as variables, for tables, eligibility and adjustment."""
    variables: dict[str, Variable] = {}
    for name, score in scores_of(study).items():
        if name == "baveno_vii":
            variables[name] = Category(label=score.title, levels=("low risk", "high risk"))
        else:
            variables[name] = Number(label=f"{score.title} score", range=score.range)
        if name == "child_pugh":
            variables["child_pugh_class"] = Category(label="Child-Pugh class", levels=tuple("ABC"))
    return variables


def characteristics(study: Declarations) -> dict[str, Variable]:
    """All that is known of a patient at baseline: the study's variables, then its scores."""
    return study.columns | score_variables(study)


def label_of(study: Declarations, name: str) -> str:
    """How a report calls a variable, a score or an outcome."""
    return (characteristics(study).get(name) or study.outcomes[name]).label or name
