"""The table of prescriptions: each drug class's use, start, days and dose up to the index date.

A prescription that runs past the index date is cut there, and one with neither an end nor a
supply is still running. So how long it later lasted changes nothing.
"""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hepafed_shared.arrays import Bools, Floats, Ints
from hepafed_shared.data.parsing.declared import Parsed
from hepafed_shared.data.parsing.reader import Reader
from hepafed_shared.data.parsing.site import Site
from hepafed_shared.data.readers.problems import quoted
from hepafed_shared.data.records.coded import Kinds, kinds_of, narrowed
from hepafed_shared.data.records.diagnoses import ENOUGH_TO_MATCH
from hepafed_shared.data.records.linking import of_cohort, owners, records_table, require_mostly
from hepafed_shared.data.records.names import OMOP, Names
from hepafed_shared.data.records.timeline import LIFETIME, Index, Times
from hepafed_shared.data.records.vocabulary import Vocabulary
from hepafed_shared.study import units
from hepafed_shared.study.columns import token
from hepafed_shared.study.records import ATC, YEAR, DrugClass, Records

SUPPLIES = ("days_supply", "day_supply", "days_supplied", "supply_days", "duration_days")


@dataclass(frozen=True)
class Courses:
    """One class's prescriptions. `start` and `end` are both days on which it was taken."""

    patients: int
    owners: Ints
    start: Floats
    end: Floats

    def first(self) -> Floats:
        first = np.full(self.patients, np.inf)
        np.minimum.at(first, self.owners, self.start)
        return first

    def days(self) -> Floats:
        """Each patient's days on the class. Overlapping prescriptions count once."""
        # Patients are laid end to end, so that one running maximum serves them all.
        start, end = (days + self.owners * 2 * LIFETIME for days in (self.start, self.end))
        order = np.argsort(start, kind="stable")
        start, end = start[order], end[order]
        covered = np.r_[-np.inf, np.maximum.accumulate(end)][:-1]
        fresh = np.maximum(end - np.maximum(start - 1, covered), 0)
        return np.bincount(self.owners[order], fresh, self.patients).astype(float)

    def mean(self, doses: Floats) -> Floats:
        """Weighted by days; NaN for a patient with no known dose."""
        weights = (self.end - self.start + 1) * ~np.isnan(doses)
        total = np.bincount(self.owners, weights * np.nan_to_num(doses), self.patients)
        with np.errstate(invalid="ignore"):
            return np.round(total / np.bincount(self.owners, weights, self.patients), 6)


def read_prescriptions(
    site: Site, names: Names, records: Records, ids: pd.Index, index: Index, vocabulary: Vocabulary
) -> Parsed:
    table, cohort, drugs = names.prescriptions, of_cohort(names.id, ids), records.drugs
    only = narrowed(
        site, table, vocabulary, lambda kinds: list(_classes(drugs, kinds).values()), cohort
    )
    columns = [
        names.id,
        table.date,
        *table.coding,
        names.end,
        "stopped",
        "dose",
        "dose_unit",
        *SUPPLIES,
    ]
    where = [*cohort, only] if any(choice.values for choice in only) else cohort
    reader = records_table(site, table.names, columns, ids, where)
    if reader is None:
        return Parsed()
    own = owners(reader, names.id, ids)
    require_mostly(reader, table, own)
    kinds = kinds_of(reader, table, vocabulary, own >= 0)
    classes = {name: kinds.marked(found) for name, found in _classes(drugs, kinds).items()}
    relevant = np.any(list(classes.values()), axis=0)
    by_name = not any(drug.codes or drug.concepts for drug in drugs.values())
    unnamed = (
        by_name
        and all(map(str.isdecimal, kinds.codes))
        and not kinds.standard["concept_name"].any()
    )
    if not relevant.any() and (kinds.rows >= 0).sum() >= (1 if unnamed else ENOUGH_TO_MATCH):
        message = f"no drug is in any of the study's classes. It holds {quoted(kinds.codes[:4])}; "
        reader.report(table.code, None, message + "give generic names or ATC codes.")

    starts = Times.read(reader, table.date)
    starts.require(relevant)
    start = index.since(starts, own)
    end = _ends(reader, names, index, own, start)
    # Prescribing systems cancel an order by ending it on the day before it starts.
    reader.report(names.end, relevant & (end < start - 1), "this is before the start.")
    stopped = reader.levels("stopped", (0, 1)) == 1 if reader.has("stopped") else False
    unended = np.isnan(end) & (stopped | (names.end in reader.mapping.absent))
    values: dict[str, Floats] = {}
    for name, drug in records.drugs.items():
        rows = classes[name] & (start <= 0) & ~(end < start)
        courses = Courses(len(ids), own[rows], start[rows], np.fmin(end[rows], 0))
        first = courses.first()
        used = np.isfinite(first)
        values[name] = used.astype(float)
        values[f"{name}_years"] = np.clip(-first / YEAR, 0, records.history_years)
        days = courses.days()
        days[own[rows & unended]] = np.nan
        values[f"{name}_days"] = np.where(used, np.minimum(days, records.history_years * YEAR), 0)
        if drug.usual_dose:
            doses = np.full(rows.sum(), np.nan)
            if names is not OMOP or reader.has("dose"):  # OMOP has no column for a daily dose.
                doses = _doses(reader.part(rows), drug)
            values[f"{name}_dose"] = used * np.nan_to_num(courses.mean(doses), nan=drug.usual_dose)
    matched = {f"records.drugs.{name}" for name, rows in classes.items() if rows.any()}
    return Parsed(values, matched=matched)


def _classes(drugs: dict[str, DrugClass], kinds: Kinds) -> dict[str, Bools]:
    """For each class, the kinds of row that are in it."""
    spellings = [list(map(token, texts)) for texts in (kinds.codes, kinds.standard["concept_name"])]
    classes = {}
    for name, drug in drugs.items():
        classes[name] = kinds.on(drug.listed) | np.any([_named(drug, own) for own in spellings], 0)
        if kinds.table.concept:
            classes[name] |= kinds.among(kinds.vocabulary.atc_family(drug.atc))
    return classes


def _named(drug: DrugClass, texts: list[str]) -> Bools:
    """Names are whole words, so that "Nystatin" is no statin, but "Furosemide40mg" is found."""
    names = "|".join(re.escape(token(name)) for name in drug.names) or "(?!)"
    codes = "|".join(drug.atc).lower() or "(?!)"
    named = rf"(?<![a-z])(?<!\d(?=\d))({names})(?![a-z])(?!(?<=\d)\d)"
    pattern = re.compile(rf"{named}|^(?={ATC.lower()}\b)({codes})")
    return np.array([bool(pattern.search(text)) for text in texts], bool)


def _ends(reader: Reader, names: Names, index: Index, own: Ints, start: Floats) -> Floats:
    """The end as it is written, or else the last day of the supply."""
    end, supply = np.full(len(reader), np.nan), next(filter(reader.has, SUPPLIES), None)
    if reader.has(names.end) or not supply:
        end = index.since(Times.read(reader, names.end), own, open_ended=True)
    if supply and (endless := np.isnan(end) & ~np.isnan(start)).any():
        days = reader.part(endless).numbers(supply, unit="days", range=(0, LIFETIME))
        end[endless] = start[endless] + np.maximum(np.ceil(days), 1) - 1
    return end


def _doses(reader: Reader, drug: DrugClass) -> Floats:
    """In the class's unit. A dose in one that does not convert to it, such as mL, is unknown."""
    most = drug.max_dose or 0
    if not reader.has("dose_unit"):
        return reader.numbers("dose", unit=drug.unit, range=(0, most))
    written = reader.texts("dose_unit")
    plain = (re.sub(r"(?i)\s*(/|per )\s*d(ay)?$", "", unit) for unit in written.categories)
    factors = [units.factor(unit, drug.unit) or np.nan for unit in plain]
    doses = reader.numbers("dose", range=(0, np.inf)) * np.array([*factors, np.nan])[written.codes]
    reader.report("dose", doses > most, f"this is above the most, {most:g} {drug.unit} a day.")
    return np.asarray(np.where(doses > most, np.nan, doses))
