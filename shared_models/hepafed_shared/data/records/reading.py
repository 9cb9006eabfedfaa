"""A site's dated records as variables and labels. Faults go to the site's problems."""

import math

import numpy as np
import pandas as pd

from hepafed_shared.arrays import Floats
from hepafed_shared.data.parsing.declared import Parsed, is_measured
from hepafed_shared.data.parsing.reader import Reader
from hepafed_shared.data.parsing.site import Site
from hepafed_shared.data.readers.fhir import BulkExport
from hepafed_shared.data.readers.problems import Problem
from hepafed_shared.data.records import omop
from hepafed_shared.data.records.cohort import cohort
from hepafed_shared.data.records.diagnoses import Diagnoses
from hepafed_shared.data.records.follow_up import Observation
from hepafed_shared.data.records.measurements import read_measurements
from hepafed_shared.data.records.names import OMOP, names_at
from hepafed_shared.data.records.prescriptions import read_prescriptions
from hepafed_shared.data.records.timeline import Index, Times
from hepafed_shared.data.records.vocabulary import Vocabulary
from hepafed_shared.errors import HepafedError
from hepafed_shared.study import units
from hepafed_shared.study.codes import Codes
from hepafed_shared.study.records import RecordOutcome, Records
from hepafed_shared.study.schema import Study

PATIENT_COLUMNS = ("index_date", "follow_up_end", "death_date", "died")


def patients_table(study: Study, site: Site, expected: list[str]) -> Reader:
    if (names := names_at(site)).persons:
        return cohort(study, site, names)
    return site.patients([*expected, *PATIENT_COLUMNS])


def read_records(
    study: Study, site: Site, patients: Reader, ids: pd.Index, *, outcomes: bool
) -> Parsed:
    """Without `outcomes`, nothing after the index date is needed. An outcome's time is then that of
    its first record if the patient has had it already, and else missing."""
    records, parsed = study.records, Parsed()
    assert records is not None and study.data.patient_id is not None
    if site.path is None:
        raise HepafedError(
            "This study reads dated records, so one table is not enough. Give a folder, or a "
            f"workbook, with the tables {', '.join(records.layout())}."
        )
    names, wanted = names_at(site), study.code_lists()
    vocabulary = Vocabulary(site, [one for own in wanted.values() for one in own.concepts])
    for key, codes in wanted.items() if names is not OMOP else ():
        drug = records.drugs.get(key.removeprefix("records.drugs."))
        if codes.concepts and not (
            codes.icd9 or codes.icd10 or codes.codes or (drug and (drug.names or drug.atc))
        ):
            message = f"{key} lists only OMOP concepts, and this is no OMOP export. Add its codes."
            site.problems.append(Problem(str(site.path), None, (), message))
    found = {
        name: outcome
        for name, outcome in study.outcomes.items()
        if isinstance(outcome, RecordOutcome)
    }
    inputs: list[Codes] = [*records.conditions.values(), *filter(None, [records.index])]
    lists = inputs + [outcome for outcome in found.values() if outcome.listed]
    lists += [o.competing for o in found.values() if outcomes and isinstance(o.competing, Codes)]
    diagnoses = Diagnoses.read(site, names, ids, lists, vocabulary) if lists else None
    index = _index(records, patients, diagnoses)
    if diagnoses:
        if records.undated == "refuse":
            diagnoses.require_dates(lists if outcomes else inputs)
        days = diagnoses.days(index)
        parsed.matched.update(
            key for key, own in wanted.items() if own in lists and diagnoses.rows(own).any()
        )
        parsed.values.update(diagnoses.conditions(records, days))
    if records.drugs:
        parsed.add(read_prescriptions(site, names, records, ids, index, vocabulary))
    if tests := {
        n: one
        for n, one in records.measurements.items()
        if is_measured(study, patients, n) and (outcomes or study.variables[n].input)
    }:
        parsed.add(read_measurements(study, tests, site, names, ids, index, vocabulary))
    parsed.matched.update(
        f"records.measurements.{n}" for n in records.measurements.keys() - tests.keys()
    )
    if not (outcomes and found):
        for name, outcome in found.items():
            if diagnoses and outcome.listed:
                first = diagnoses.onset(outcome, days)
                first = np.where(first <= 0, first, np.nan)
                parsed.times[name] = _in_study_unit(study, first, outcome.horizon)
        return parsed

    if isinstance(site.source, BulkExport) and not site.source.has_encounters:
        message = "it has no Encounter file, so follow-up ends at each patient's last diagnosis, "
        message += "drug or test. Those who stay well then seem to leave early, which raises risks."
        site.notes.append(Problem(str(site.path), None, (), message))
    observed = (
        omop.observation(site, patients, ids, index)
        if names is OMOP
        else Observation.read(patients, index)
    )
    for name, outcome in found.items():
        if outcome.death or diagnoses:
            own = observed.survival()
            if diagnoses and outcome.listed:
                own = observed.onset(diagnoses.onset(outcome, days))
            if diagnoses and isinstance(outcome.competing, Codes):
                own = own.ended_by(observed.onset(diagnoses.onset(outcome.competing, days)))
            parsed.events[name] = own.status
            parsed.times[name] = _in_study_unit(study, own.time, outcome.horizon)
    return parsed


def _in_study_unit(study: Study, days: Floats, horizon: float) -> Floats:
    """3 years are 1,095.75 days. Records count whole days, so day 1,095 is the horizon itself."""
    unit = units.factor(study.data.time_unit or "days", "days") or 1.0
    return np.where(days == math.floor(horizon * unit + 1e-6), horizon, days / unit)


def _index(records: Records, patients: Reader, diagnoses: Diagnoses | None) -> Index:
    """The patients' own column, else their first index diagnosis, else day 0 of the offsets."""
    if patients.has("index_date") and "index_date" not in patients.mapping.absent:
        times = Times.read(patients, "index_date")
        times.require(np.ones(len(patients), bool))
        return Index(times.days, times.dated)
    if not (records.index and diagnoses and diagnoses.dated):
        return Index(np.zeros(len(patients)), dated=False)
    first = diagnoses.first_written(records.index)
    if np.isinf(first).any():
        rows = tuple(patients.rows[np.isinf(first)].tolist())
        message = "the patient has no index diagnosis, and the table has no column index_date."
        patients.problems.append(Problem(patients.table.source, None, rows, message))
    return Index(np.where(np.isinf(first), np.nan, first), dated=True)
