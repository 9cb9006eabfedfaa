"""What the tables of records and their columns are called, in each layout that is read."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Names:
    id: str
    diagnoses: tuple[str, ...] = ("diagnoses", "diagnosis")
    date: str = "date"
    code: str = "code"
    prescriptions: tuple[str, ...] = ("prescriptions", "prescription", "medications")
    drug: str = "drug"
    start: str = "start"
    end: str = "end"


OMOP = Names(
    id="person_id",
    diagnoses=("condition_occurrence",),
    date="condition_start_date",
    code="condition_source_value",
    prescriptions=("drug_exposure",),
    drug="drug_source_value",
    start="drug_exposure_start_date",
    end="drug_exposure_end_date",
)
