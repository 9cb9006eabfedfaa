"""The cohort among everyone in an OMOP instance or a FHIR export, as a table of patients."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from hepafed_shared.arrays import Floats
from hepafed_shared.data.parsing.reader import Reader
from hepafed_shared.data.parsing.site import Site
from hepafed_shared.data.readers.frames import table_of
from hepafed_shared.data.readers.problems import quoted, require_none, table_error
from hepafed_shared.data.readers.source import Among
from hepafed_shared.data.records.coded import narrowed
from hepafed_shared.data.records.diagnoses import Diagnoses, listed
from hepafed_shared.data.records.linking import of_cohort, owners
from hepafed_shared.data.records.names import OMOP, Names
from hepafed_shared.data.records.vocabulary import Vocabulary
from hepafed_shared.study.codes import Codes
from hepafed_shared.study.columns import Category, token
from hepafed_shared.study.schema import Study

_FEMALE, _MALE = ("female", "f", "woman", "w", "女"), ("male", "m", "man", "男")
_SEXES = {"8532": _FEMALE, "8507": _MALE, "female": _FEMALE, "male": _MALE}
_DEFINITION = "cohort_definition_id"


def cohort(study: Study, site: Site, names: Names) -> Reader:
    """The persons who have an index date, with the study's id, sex, age and index_date added."""
    assert study.records
    persons, index = _with_index_dates(site, names, study.records.index)
    require_none(site.problems)
    if not (members := np.isfinite(index)).any():
        raise table_error(site.path, "no person has the index diagnosis, so the cohort is empty.")
    persons = persons.part(members)
    dates = pd.Series(pd.to_datetime(index[members], unit="D"))
    added = pd.DataFrame(
        {study.data.patient_id: persons.ids(names.id), "index_date": dates.dt.date}
    )
    for name, variable in study.variables.items():
        if name.lower() == "age":
            added[name] = _ages(persons, dates)
        elif name.lower() in ("sex", "gender") and isinstance(variable, Category):
            levels = {
                written: next((one for one in variable.levels if token(one) in words), words[0])
                for written, words in _SEXES.items()
            }
            column = "gender_concept_id" if names is OMOP else "administrative_gender"
            added[name] = persons.ids(column, required=False).map(levels)
    table = persons.table
    new = table_of(added[[name for name in added if not table.find(str(name))]], table.source)
    headers, columns = [*table.headers, *new.headers], [*table.columns, *new.columns]
    return site.reader(replace(table, headers=headers, columns=columns))


def _with_index_dates(site: Site, names: Names, codes: Codes | None) -> tuple[Reader, Floats]:
    """From person's own index_date, else the cohort table, else the first index diagnosis.

    A database gives only the persons who may have one.
    """

    def persons(ids: pd.Index | None) -> Reader:
        where = () if ids is None else of_cohort(names.id, ids)
        found = site.table(
            names.persons, expected=[names.id, "year_of_birth"], where=where, whole=True
        )
        require_none(site.problems)
        assert found is not None
        return found

    if persons(pd.Index([])).has("index_date"):
        return persons(None), persons(None).dates("index_date")
    if entries := cohort_entries(site):
        found = persons(entries.ids("subject_id").unique())
        own = owners(entries, "subject_id", found.ids(names.id))
        dates = np.full(len(found), np.inf)
        np.fmin.at(dates, own[own >= 0], entries.dates("cohort_start_date")[own >= 0])
        return found, dates
    if codes is None:
        message = "nothing gives the index dates. Export a cohort table, or list the diagnosis "
        raise table_error(site.path, message + "that defines the cohort as records.index.")
    vocabulary, candidates, only = Vocabulary(site, codes.concepts), pd.Index([]), list[Among]()
    for table in (*names.findings, names.diagnoses) if site.source.filters else ():
        only = narrowed(site, table, vocabulary, partial(listed, [codes]))
        if having := site.table(
            *table.names, expected=[names.id], required=False, where=[only], distinct=True
        ):
            candidates = candidates.union(having.ids(names.id))
    found = persons(candidates)
    diagnoses = Diagnoses.read(site, names, found.ids(names.id), [codes], vocabulary, only)
    return found, diagnoses.first_written(codes) if diagnoses else np.full(len(found), np.inf)


def cohort_entries(site: Site) -> Reader | None:
    """The rows of the study's cohort in the table of cohorts, if there are any."""
    chosen = site.mapping.cohort
    where = [] if chosen is None else [[Among(_DEFINITION, [str(chosen)])]]
    columns = ["subject_id", "cohort_start_date", _DEFINITION]
    entries = site.table("cohort", expected=columns, required=chosen is not None, where=where)
    if entries is None or (chosen is None and not entries.has(_DEFINITION)):
        return entries
    definitions = entries.ids(_DEFINITION)
    if chosen is not None:
        entries = entries.part(np.asarray(definitions == str(chosen)))
        if not entries:
            raise table_error(entries.table.source, f"it has no row of the cohort {chosen}.")
    elif definitions.nunique() > 1:
        message = (
            f"the table holds several cohorts, {quoted(definitions.unique().tolist())}. Write "
        )
        message += (
            f"the study's at the top of {site.mapping_name}, as in cohort = {definitions[0]}."
        )
        entries.report(_DEFINITION, None, message)
        require_none(site.problems)
    return entries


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
