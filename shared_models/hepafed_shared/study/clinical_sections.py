"""The study file's clinical sections: [eligibility], [scores], [comparators] and [comparison]."""

from typing import Literal, Self

from pydantic import AliasChoices, Field, StrictBool, StrictFloat, model_validator

from hepafed_shared.arrays import Frozen
from hepafed_shared.study.columns import Level, Levels, Name, Range, require_distinct


class Criterion(Frozen):
    """What a variable or a clinical score must be for a patient to enter the study."""

    range: Range | None = None
    """Both ends are eligible."""
    levels: Levels | None = None
    missing: Literal["exclude", "include"] = "exclude"
    """By default a patient enters only if the criterion is known to be met."""

    @model_validator(mode="after")
    def _says_one_thing(self) -> Self:
        if (self.range is None) == (self.levels is None):
            raise ValueError("give a range for a number, or levels for a category")
        return self


class Graded(Frozen):
    """A category's levels, by the Child-Pugh points that they earn: 1, 2 and 3."""

    variable: Name
    absent: Levels
    mild: tuple[Level, ...] = ()
    severe: tuple[Level, ...] = ()

    @property
    def grades(self) -> tuple[tuple[Level, ...], ...]:
        return self.absent, self.mild, self.severe


class Sign(Frozen):
    """A category's levels, by whether they mean that something is present."""

    variable: Name
    absent: Levels
    present: Levels

    @property
    def grades(self) -> tuple[tuple[Level, ...], ...]:
        return self.absent, self.present


class Scores(Frozen):
    """Which variables the clinical scores are computed from. Each score that can be, is."""

    bilirubin: Name | None = None
    albumin: Name | None = None
    creatinine: Name | None = None
    inr: Name | None = None
    ascites: Graded | None = None
    encephalopathy: Graded | None = None
    active_bleeding: Sign | None = None
    dialysis: Sign | None = None
    sodium: Name | None = Field(None, exclude_if=lambda name: name is None)
    female: Sign | None = Field(None, exclude_if=lambda sign: sign is None)


class Comparator(Frozen):
    """A score or a risk that the sites already hold. A category's levels are taken in order."""

    variable: Name
    higher: Literal["worse", "better"]


class Treatment(Frozen):
    column: Name
    treated: Levels
    reference: Levels
    labels: dict[Literal["treated", "reference"], Name] = Field(
        default_factory=dict, exclude_if=lambda labels: not labels
    )
    """How the report calls the arms."""

    @model_validator(mode="after")
    def _arms_differ(self) -> Self:
        require_distinct(self.treated, self.reference)
        if len(set(self.labels.values())) < len(self.labels):
            raise ValueError("labels: the two arms would be called the same")
        return self


class Comparison(Frozen):
    treatment: Treatment
    outcomes: tuple[Name, ...] = Field(min_length=1)
    follow_up: StrictFloat = Field(gt=0)
    """Later times are censored here."""
    adjust_for: tuple[Name, ...] = ()
    risk_outcome: Name | None = None
    """Whose prediction defines high risk. The default is the first outcome."""
    randomised: StrictBool = Field(
        False,
        validation_alias=AliasChoices("randomised", "randomized"),
        exclude_if=lambda own: not own,
    )
    """The treatment was assigned at random."""
