"""A site's dated records as variables and labels. Faults go to the site's problems."""

import math

import numpy as np
import pandas as pd

from hepafed_shared.arrays import Floats
from hepafed_shared.data.parsing.declared import Parsed
from hepafed_shared.data.parsing.reader import Reader
from hepafed_shared.data.parsing.site import Site
from hepafed_shared.data.readers.problems import Problem
from hepafed_shared.data.records import omop
from hepafed_shared.data.records.diagnoses import Diagnoses
from hepafed_shared.data.records.follow_up import Observation
from hepafed_shared.data.records.names import OMOP, Names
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
    if omop.is_omop(site):
        return omop.cohort(study, site)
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
    names = OMOP if omop.is_omop(site) else Names(study.data.patient_id)
    vocabulary = Vocabulary(site)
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
        days = index.since(diagnoses.times, diagnoses.owners)
        parsed.values.update(diagnoses.conditions(records, days))
    if records.drugs:
        parsed.values.update(read_prescriptions(site, names, records, ids, index, vocabulary))
    if not (outcomes and found):
        for name, outcome in found.items():
            if diagnoses and outcome.listed:
                first = diagnoses.onset(outcome, days)
                first = np.where(first <= 0, first, np.nan)
                parsed.times[name] = _in_study_unit(study, first, outcome.horizon)
        return parsed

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
    if not (records.index and diagnoses and diagnoses.times.dated):
        return Index(np.zeros(len(patients)), dated=False)
    first = diagnoses.first(diagnoses.times.days, diagnoses.rows(records.index))
    if np.isinf(first).any():
        rows = tuple(patients.rows[np.isinf(first)].tolist())
        message = "the patient has no index diagnosis, and the table has no column index_date."
        patients.problems.append(Problem(patients.table.source, None, rows, message))
    return Index(np.where(np.isinf(first), np.nan, first), dated=True)
