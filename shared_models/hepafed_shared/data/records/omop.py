"""An OMOP CDM export: the cohort from person, and follow-up from death and observation_period."""

from dataclasses import replace

import numpy as np
import pandas as pd

from hepafed_shared.arrays import Floats
from hepafed_shared.data.parsing.reader import Reader
from hepafed_shared.data.parsing.site import Site
from hepafed_shared.data.readers.frames import table_of
from hepafed_shared.data.readers.problems import Problem, counted, require_none, table_error
from hepafed_shared.data.records.diagnoses import Diagnoses
from hepafed_shared.data.records.follow_up import Observation
from hepafed_shared.data.records.linking import owners
from hepafed_shared.data.records.names import OMOP
from hepafed_shared.data.records.timeline import Index, Times
from hepafed_shared.data.records.vocabulary import Vocabulary
from hepafed_shared.study.columns import Category, token
from hepafed_shared.study.schema import Study

_SEXES = {"8532": ("female", "f"), "8507": ("male", "m")}


def is_omop(site: Site) -> bool:
    return site.has(*OMOP.diagnoses) and not site.has("diagnoses")


def cohort(study: Study, site: Site) -> Reader:
    """The persons who have an index date, with the study's id, sex, age and index_date added."""
    persons = site.table("person", expected=[OMOP.id, "year_of_birth"])
    require_none(site.problems)
    assert persons is not None
    ids = persons.ids(OMOP.id)
    index = _index_dates(study, site, persons, ids)
    require_none(site.problems)
    if not (members := np.isfinite(index)).any():
        raise table_error(site.path, "no person has the index diagnosis, so the cohort is empty.")
    persons = persons.part(members)
    dates = pd.Series(pd.to_datetime(index[members], unit="D"))
    added = pd.DataFrame({study.data.patient_id: ids[members], "index_date": dates.dt.date})
    if "age" in study.variables:
        added["age"] = _ages(persons, dates)
    if isinstance(sex := study.variables.get("sex"), Category):
        levels = {
            concept: next((level for level in sex.levels if token(level) in words), words[0])
            for concept, words in _SEXES.items()
        }
        added["sex"] = persons.ids("gender_concept_id", required=False).map(levels)
    table = persons.table
    new = table_of(added[[name for name in added if not table.find(str(name))]], table.source)
    headers, columns = [*table.headers, *new.headers], [*table.columns, *new.columns]
    return site.reader(replace(table, headers=headers, columns=columns))


def observation(site: Site, persons: Reader, ids: pd.Index, index: Index) -> Observation:
    """Follow-up ends with the observation period that holds the index date."""
    end, death = np.full((2, len(ids)), np.nan)
    first, last = "observation_period_start_date", "observation_period_end_date"
    if (periods := site.table("observation_period", expected=[OMOP.id, first])) is not None:
        own = owners(periods, OMOP.id, ids)
        starts, ends = Times.read(periods, first), Times.read(periods, last)
        for times in (starts, ends):
            times.require(own >= 0)
        begun = index.since(starts, own) <= 0
        np.fmax.at(end, own[begun], index.since(ends, own)[begun])
    if (deaths := site.table("death", expected=[OMOP.id, "death_date"])) is not None:
        own, times = owners(deaths, OMOP.id, ids, expected=False), Times.read(deaths, "death_date")
        times.require(own >= 0)
        days = index.since(times, own)
        deaths.report("death_date", days < 0, "this is before the index date.")
        np.fmin.at(death, own[own >= 0], days[own >= 0])
    outside = ~(end >= 0) & ~(death == 0)
    if periods is not None and outside.any():
        message = f"the index date of {counted(int(outside.sum()), 'patient')} lies outside every "
        message += "observation period, so their outcomes are unknown. Check the periods' dates."
        found = Problem(persons.table.source, None, tuple(persons.rows[outside].tolist()), message)
        (site.problems if outside.mean() > 0.5 else site.notes).append(found)
    return Observation(np.where(outside, 0, end), np.where(outside, np.nan, death))


def _index_dates(study: Study, site: Site, persons: Reader, ids: pd.Index) -> Floats:
    """From person's own index_date, else the cohort table, else the first index diagnosis."""
    assert study.records
    dates = np.full(len(ids), np.inf)
    if persons.has("index_date"):
        return persons.dates("index_date")
    entries = site.table("cohort", expected=["subject_id"], required=False)
    if entries is not None and len(entries):
        kind = "cohort_definition_id"
        if entries.has(kind) and entries.ids(kind).nunique() > 1:
            entries.report(kind, None, "the table holds several cohorts. Export the study's alone.")
        own = owners(entries, "subject_id", ids)
        np.fmin.at(dates, own[own >= 0], entries.dates("cohort_start_date")[own >= 0])
    elif (codes := study.records.index) is None:
        message = "nothing gives the index dates. Export a cohort table, or list the diagnosis "
        raise table_error(site.path, message + "that defines the cohort as records.index.")
    elif found := Diagnoses.read(site, OMOP, ids, [codes], Vocabulary(site)):
        dates = found.first(found.times.reader.dates(OMOP.date), found.rows(codes))
    return dates


def _ages(persons: Reader, index: "pd.Series[pd.Timestamp]") -> Floats:
    """In whole years. A birthday that is not given is taken as 1 July, or the month's 15th."""
    year = persons.numbers("year_of_birth", range=(1800, 2300))
    month, day = (
        persons.numbers(column, range=(0, 31)) if persons.has(column) else year * np.nan
        for column in ("month_of_birth", "day_of_birth")
    )
    birthday = np.where(month > 0, 100 * month + np.where(day > 0, day, 15), 701)
    early = 100 * index.dt.month.to_numpy() + index.dt.day.to_numpy() < birthday
    return np.asarray(np.maximum(index.dt.year.to_numpy() - year - early, 0))
