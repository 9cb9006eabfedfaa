"""The study file's [records] section: dated diagnoses, prescriptions and measurements."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Annotated, Literal, Self

from pydantic import Discriminator, Field, StrictFloat, StringConstraints, Tag, model_validator

from hepafed_shared.arrays import Frozen
from hepafed_shared.study.codes import MOST_CODES, Codes, Concepts
from hepafed_shared.study.columns import Category, Level, Name, Number, Outcome, Variable

YEAR = 365.25
MOST_CLASSES = 200

ATC = r"[A-Z]\d\d([A-Z]([A-Z](\d\d)?)?)?"

Competing = Annotated[
    Annotated[tuple[Name, ...], Tag("by name")] | Annotated[Codes, Tag("by code")],
    Discriminator(lambda given: "by code" if isinstance(given, dict | Codes) else "by name"),
]


class RecordOutcome(Outcome, Codes):
    """The first matching diagnosis after the index date, or death."""

    horizon: StrictFloat = Field(gt=0)
    """In `data.time_unit`, or else in days."""
    death: bool = False
    competing: Competing = Field((), exclude_if=lambda competing: not competing)
    """Besides death, which always competes: the names of other outcomes, or codes."""

    @property
    def competes(self) -> bool:
        return not self.death or bool(self.competing)

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.death == self.listed:
            raise ValueError("give either codes (icd9, icd10, codes or concepts) or death = true")
        if isinstance(self.competing, Codes) and not self.competing.listed:
            raise ValueError("competing: list its codes under icd9, icd10, codes or concepts")
        return self


class Condition(Codes):
    label: str | None = None
    includes: tuple[Name, ...] = ()
    """Other conditions whose codes count as this one too."""

    @model_validator(mode="after")
    def _has_codes(self) -> Self:
        if not (self.listed or self.includes):
            raise ValueError("list its codes under icd9, icd10, codes or concepts")
        return self


class DrugClass(Frozen):
    label: str | None = None
    atc: tuple[Annotated[str, StringConstraints(to_upper=True, pattern=f"(?i)^{ATC}$")], ...] = (
        Field((), max_length=MOST_CODES, description='an ATC code or its start, such as "C10AA"')
    )
    names: tuple[Annotated[str, Field(pattern=r"\w")], ...] = Field(
        (), max_length=MOST_CODES, description="a drug's name"
    )
    """Each is looked for as whole words in the drug's name."""
    max_dose: StrictFloat | None = Field(None, gt=0)
    """The largest believable daily dose. Without it, the dose is not an input."""
    usual_dose: StrictFloat | None = Field(None, gt=0)
    """Stands in for an unknown dose. The median would not do, since most patients take none."""
    unit: Name = "mg"
    codes: tuple[Level, ...] = Field((), max_length=MOST_CODES, exclude_if=lambda codes: not codes)
    """Such as RxNorm's. They are matched whole."""
    concepts: Concepts = ()

    @property
    def listed(self) -> Codes:
        return Codes(codes=self.codes, concepts=self.concepts)

    @model_validator(mode="after")
    def _has_drugs(self) -> Self:
        if not (self.atc or self.names or self.codes or self.concepts):
            raise ValueError("list its drugs under atc, names, codes or concepts")
        if (self.max_dose is None) != (self.usual_dose is None):
            raise ValueError("give both usual_dose and max_dose, or neither")
        if (self.usual_dose or 0) > (self.max_dose or 0):
            raise ValueError("usual_dose is above max_dose")
        return self


class Measurement(Frozen):
    """Where one of the study's numbers is found among dated laboratory values."""

    codes: tuple[Level, ...] = Field((), max_length=MOST_CODES)
    """The test's LOINC codes or names. They are matched whole."""
    concepts: Concepts = ()
    window: StrictFloat = Field(90.0, ge=0)
    """The latest value in so many days up to the index date counts."""

    @property
    def listed(self) -> Codes:
        return Codes(codes=self.codes, concepts=self.concepts)

    @model_validator(mode="after")
    def _has_codes(self) -> Self:
        if not (self.codes or self.concepts):
            raise ValueError("list the test under codes or concepts")
        return self


class Records(Frozen):
    index: Codes | None = None
    """The diagnosis that defines the cohort. It dates a patient who has no `index_date`, and on
    that day it is not counted as a comorbidity."""
    history_years: StrictFloat = Field(20.0, ge=1, le=120)
    """A longer duration counts as this long."""
    undated: Literal["refuse", "skip"] = "refuse"
    """A skipped diagnosis is no input. If it is of an outcome, that label is unknown."""
    conditions: dict[Name, Condition] = Field(default_factory=dict, max_length=MOST_CLASSES)
    drugs: dict[Name, DrugClass] = Field(default_factory=dict, max_length=MOST_CLASSES)
    measurements: dict[Name, Measurement] = Field(
        default_factory=dict, max_length=MOST_CLASSES, exclude_if=lambda tests: not tests
    )
    """By the name of the number in [variables] that each gives."""

    def variables(self) -> dict[str, Variable]:
        """The variables that are derived from the records."""
        return dict(self._all_variables())

    def variables_of(self, name: str) -> list[str]:
        """The names of one condition's or drug class's variables, its presence first."""
        return [own for own, _ in self._variables(name)]

    def layout(self) -> dict[str, dict[str, str]]:
        """The columns that are read from each table, besides the patient id."""
        when = "a date, or days from the index date"
        patients = {
            "index_date": "the day of the prediction; may be left out if all times are in days",
            "follow_up_end": f"the last day on which an outcome would have been seen: {when}",
            "death_date": f"empty for the living: {when}",
        }
        diagnoses = {
            "date": when,
            "code": "one or several, as text, with or without dots",
            "system": "9 or 10; may be left out if the table uses one revision of the ICD",
        }
        prescriptions = {
            "drug": "its name or its ATC code",
            "start": when,
            "end": f"empty while it lasts: {when}",
        }
        if any(drug.max_dose for drug in self.drugs.values()):
            prescriptions |= {"dose": "the daily dose", "dose_unit": "such as mg; may be left out"}
        tables = {"patients": patients, "diagnoses": diagnoses}
        measurements = {
            "date": when,
            "test": "its LOINC code or its name",
            "value": "the result, as a number or a bound such as <5",
            "unit": "may be left out if every result is in the study's unit",
        }
        tables |= {"prescriptions": prescriptions} if self.drugs else {}
        return tables | ({"measurements": measurements} if self.measurements else {})

    def check(self, patient_id: str | None, declared: Collection[str]) -> None:
        """Raises ValueError where the rest of the study file does not fit this section."""
        if patient_id is None:
            raise ValueError("data.patient_id: [records] needs the column that joins the tables")
        if both := [name for name in self.variables() if name in declared]:
            raise ValueError(f"variables.{both[0]}: [records] derives this too; rename one")

    def _all_variables(self) -> Iterator[tuple[str, Variable]]:
        for name in (*self.conditions, *self.drugs):
            yield from self._variables(name)

    def _variables(self, name: str) -> Iterator[tuple[str, Variable]]:
        own = self.conditions.get(name) or self.drugs[name]
        label, years = own.label or name, self.history_years
        yield name, Category(label=label, levels=("no", "yes"))
        since = f"{label}, time since first record"
        yield f"{name}_years", Number(label=since, range=(0.0, years), unit="years")
        if isinstance(own, DrugClass):
            days = (0.0, years * YEAR)
            taken = f"{label}, time taken"
            yield f"{name}_days", Number(label=taken, range=days, unit="days", log=True)
            if own.max_dose:
                doses, dose = (0.0, own.max_dose), f"{label}, daily dose"
                yield f"{name}_dose", Number(label=dose, range=doses, unit=own.unit, log=True)

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.index and not self.index.listed:
            raise ValueError("index: list its codes under icd9, icd10, codes or concepts")
        for name, count in Counter(name for name, _ in self._all_variables()).items():
            if count > 1:
                raise ValueError(f"two conditions or drugs give the variable {name!r}; rename one")
        for name, condition in self.conditions.items():
            for other in condition.includes:
                if other not in self.conditions or self.conditions[other].includes:
                    raise ValueError(
                        f"conditions.{name}.includes: {other!r} must be another condition, and "
                        "one that includes none itself"
                    )
        return self
