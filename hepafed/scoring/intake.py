"""Patients to score, through the readers that training used, asking only for what is needed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from hepafed.scoring.asked import OTHER, amended, asked_of, prior_outcomes
from hepafed.scoring.history import histories, read_history
from hepafed.scoring.units import Units
from hepafed_shared.arrays import Bools, Floats, Ints
from hepafed_shared.data.assembly import patients_table, read_patients
from hepafed_shared.data.parsing.declared import expected_levels
from hepafed_shared.data.parsing.reader import Reader
from hepafed_shared.data.parsing.site import Site
from hepafed_shared.data.readers.frames import table_of
from hepafed_shared.data.readers.problems import Problem, require_none
from hepafed_shared.data.records.names import names_at
from hepafed_shared.errors import HepafedError
from hepafed_shared.models.bundle import Bundle
from hepafed_shared.study.columns import Category, token
from hepafed_shared.study.schema import Study

Source = Path | pd.DataFrame | Mapping[str, pd.DataFrame]
_USUAL_IDS = ("patient_id", "id")


@dataclass(frozen=True)
class Intake:
    values: pd.DataFrame
    """As `Patients.values`, with a column for each of `Predictor.asked`'s."""
    units: Units
    """Those of the site's mapping."""
    rows: Ints
    """Numbered as a spreadsheet shows them. A DataFrame's first row is 1."""
    ids: pd.Index | None = None
    """Named after their column."""

    def __len__(self) -> int:
        return len(self.values)

    def name(self, position: int) -> str:
        if self.ids is not None and self.ids[position]:
            return f"Patient {self.ids[position]}"
        return f"Row {self.rows[position]}"

    def take(self, kept: Bools) -> "Intake":
        ids = None if self.ids is None else self.ids[kept]
        return Intake(self.values[kept], self.units, self.rows[kept], ids)

    def among(self, ids: Sequence[str], rows: Sequence[int]) -> Bools:
        """Which patients have these ids or row numbers."""
        known = pd.Index([""] * len(self)) if self.ids is None else self.ids
        if ids and self.ids is None:
            raise HepafedError("The data has no ids. Name their column with --id, or use --row.")
        for absent in set(ids) - set(known):
            raise HepafedError(f"No patient has the id {absent!r} in the column {known.name!r}.")
        for row in set(rows) - set(self.rows.tolist()):
            raise HepafedError(
                f"Row {row} holds no patient. As a spreadsheet numbers them, the patients are in "
                f"rows {self.rows[0]} to {self.rows[-1]}."
            )
        return np.asarray(known.isin(ids) | np.isin(self.rows, rows))


def read_intake(
    bundle: Bundle,
    data: Source,
    *,
    mapping: Path | None = None,
    id_column: str | None = None,
    only_ids: Sequence[str] = (),
    only_rows: Sequence[int] = (),
) -> Intake:
    """A single DataFrame has no dated records, so it needs the variables that they would give."""
    asked, prior = asked_of(bundle), prior_outcomes(bundle.study)
    selector = bundle.study.training.include
    arm = selector.column if selector and selector.column not in bundle.study.columns else None
    study = amended(asked, variables={n: own for n, own in asked.variables.items() if n != arm})
    if isinstance(data, pd.DataFrame):
        study, site = amended(study, records=None), Site.at(None, study.data, mapping)
        known = [*filter(None, [id_column]), *expected_levels(study), *asked.columns, *_USUAL_IDS]
        wanted = [header for name in known for header in site.mapping.headers(name)]
        reader = site.reader(table_of(data, "the table", wanted))
        reader.report_stray_entries(known)
        _require_history(bundle.study, reader)
    else:
        site = Site.at(data, study.data, mapping)
        reader = patients_table(study, site)
    patients = read_patients(study, site, reader, outcomes=False)
    values = patients.values.assign(**{arm: _arm(asked, reader, arm)}) if arm else patients.values
    if isinstance(data, pd.DataFrame):
        values = read_history(asked, reader, values, optional=prior.values())
    for outcome, condition in prior.items() if study.records else ():
        # An index diagnosis on the index date is no comorbidity, but it can be an outcome.
        values[condition] = np.fmax(values[condition], patients.times[outcome] <= 0)
    ids, column = patients.ids, study.data.patient_id
    if id_column or ids is None:
        column = id_column or next((name for name in _USUAL_IDS if reader.has(name)), None)
        ids = reader.ids(column, required=False) if column else None
    units = Units(asked, {n: own for n in asked.variables if (own := site.mapping.of(n).unit)})
    intake = Intake(values, units, reader.rows, None if ids is None else ids.rename(column))
    if not (only_ids or only_rows):
        require_none(site.problems)
        return intake
    require_none([problem for problem in site.problems if not problem.rows])
    kept = intake.among(only_ids, only_rows)
    if site.problems:
        owned = {reader.table.source: (reader.rows, kept)}
        if study.records and patients.ids is not None:
            owned |= _records_of(site, patients.ids[kept])
        require_none([problem for problem in site.problems if _concerns(problem, owned)])
    return intake.take(kept)


def as_written(intake: Intake) -> pd.DataFrame:
    """One table that `read_intake` reads back: numbers in the model's units, levels by name."""
    table = intake.values.copy()
    for name, variable in intake.units.study.columns.items():
        if isinstance(variable, Category):
            codes = table[name].fillna(-1).to_numpy(int)
            levels: pd.Index = pd.Index(variable.levels)
            table[name] = pd.Categorical.from_codes(codes, levels)
    return table if intake.ids is None else table.set_axis(intake.ids)


def _require_history(study: Study, reader: Reader) -> None:
    if study.records and histories(study) and not any(map(reader.has, histories(study))):
        tables = ", ".join(map(repr, study.records.layout()))
        raise HepafedError(
            f"This model reads dated records. Pass a dictionary of the DataFrames {tables}, or "
            "the one table that `model.read` makes of them."
        )


def _arm(asked: Study, reader: Reader, name: str) -> Floats:
    """The column of `training.include`, in which any unknown value is "other"."""
    if not reader.has(name):
        return np.full(len(reader), np.nan)
    levels, texts = getattr(asked.variables[name], "levels", ()), reader.texts(name)
    positions = {token(level): position for position, level in enumerate(levels)}
    known = [positions.get(token(text), positions[OTHER]) for text in texts.categories]
    return np.asarray(np.array([*known, np.nan])[texts.codes])


def _records_of(site: Site, ids: Collection[str]) -> dict[str, tuple[Ints, Bools]]:
    """For each table of records, its rows and which of them are these patients'."""
    names, found = names_at(site), {}
    for table in (names.diagnoses, names.prescriptions, *names.findings, *names.measurements):
        quiet = replace(site, problems=[])
        if reader := quiet.table(*table.names, expected=[names.id], required=False):
            found[reader.table.source] = reader.rows, reader.ids(names.id).isin(ids)
    return found


def _concerns(problem: Problem, owned: Mapping[str, tuple[Ints, Bools]]) -> bool:
    """A fault in many rows, such as a wrong unit, may also have spoilt those where it is unseen."""
    if problem.source not in owned:
        return True
    rows, chosen = owned[problem.source]
    return len(problem.rows) > max(2, len(rows) / 10) or bool(set(problem.rows) & set(rows[chosen]))
