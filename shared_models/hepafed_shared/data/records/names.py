"""What the tables of records and their columns are called, in each layout that is read."""

from dataclasses import dataclass, replace
from typing import Self

from hepafed_shared.data.parsing.site import Site
from hepafed_shared.data.readers.fhir import BulkExport


@dataclass(frozen=True)
class CodedTable:
    """A table in which each row is a dated code: a diagnosis, a drug or a test."""

    names: tuple[str, ...]
    date: str
    code: str
    concept: str = ""
    source_concept: str = ""
    answer: str = ""
    """The concept that an observation found."""
    clock: str = ""
    """The time of day, if it is not with the date."""

    @classmethod
    def of_omop(cls, name: str, prefix: str, date: str) -> Self:
        code, concept, source = (
            f"{prefix}_{key}" for key in ("source_value", "concept_id", "source_concept_id")
        )
        return cls((name,), date, code, concept, source, clock=f"{date}time")

    @property
    def coding(self) -> list[str]:
        """The columns that say what a row is about."""
        return list(filter(None, [self.code, self.concept, self.source_concept, self.answer]))


@dataclass(frozen=True)
class Names:
    id: str
    persons: str = ""
    """The table of everyone, in a layout where the cohort must first be picked from it."""
    diagnoses: CodedTable = CodedTable(("diagnoses", "diagnosis"), "date", "code")
    findings: tuple[CodedTable, ...] = ()
    """Further tables that may hold a condition."""
    prescriptions: CodedTable = CodedTable(
        ("prescriptions", "prescription", "medications"), "start", "drug"
    )
    end: str = "end"
    measurements: tuple[CodedTable, ...] = (
        CodedTable(("measurements", "measurement", "labs", "laboratory"), "date", "test"),
    )
    value: str = "value"
    unit: str = "unit"
    operator: str = "operator"


OBSERVATION = replace(
    CodedTable.of_omop("observation", "observation", "observation_date"),
    answer="value_as_concept_id",
)
OMOP = Names(
    id="person_id",
    persons="person",
    diagnoses=CodedTable.of_omop("condition_occurrence", "condition", "condition_start_date"),
    findings=(
        OBSERVATION,
        CodedTable.of_omop("procedure_occurrence", "procedure", "procedure_date"),
    ),
    prescriptions=CodedTable.of_omop("drug_exposure", "drug", "drug_exposure_start_date"),
    end="drug_exposure_end_date",
    measurements=(
        CodedTable.of_omop("measurement", "measurement", "measurement_date"),
        OBSERVATION,
    ),
    value="value_as_number",
    unit="unit_source_value",
    operator="operator_concept_id",
)
FHIR = Names(
    id="patient",
    persons="patient",
    diagnoses=CodedTable(("condition",), "date", "code"),
    prescriptions=CodedTable(("medicationrequest",), "start", "drug"),
    measurements=(CodedTable(("observation",), "date", "test"),),
)


def names_at(site: Site) -> Names:
    if isinstance(site.source, BulkExport):
        return FHIR
    if site.has(*OMOP.diagnoses.names) and not site.has("diagnoses"):
        return OMOP
    return Names(site.data.patient_id or "")
