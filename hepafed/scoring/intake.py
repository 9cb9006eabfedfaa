"""Patients to score, through the readers that training used, asking only for what is needed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from hepafed.scoring.history import histories, read_history
from hepafed.scoring.population import amended
from hepafed_shared.arrays import Ints
from hepafed_shared.data.assembly import patients_table, read_patients
from hepafed_shared.data.parsing.declared import expected_levels
from hepafed_shared.data.parsing.reader import Reader
from hepafed_shared.data.parsing.site import Site
from hepafed_shared.data.readers.frames import table_of
from hepafed_shared.data.readers.problems import require_none
from hepafed_shared.errors import HepafedError
from hepafed_shared.models.bundle import Bundle
from hepafed_shared.study.columns import Category
from hepafed_shared.study.schema import Study

Source = Path | pd.DataFrame | Mapping[str, pd.DataFrame]
_USUAL_IDS = ("patient_id", "id")


@dataclass(frozen=True)
class Intake:
    values: pd.DataFrame
    """As `Patients.values`."""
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

    def chosen(self, ids: Sequence[str], rows: Sequence[int]) -> "Intake":
        """The patients with these ids or row numbers, in the file's order. With none, everyone."""
        if not ids and not rows:
            return self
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
        kept = known.isin(ids) | np.isin(self.rows, rows)
        return Intake(self.values[kept], self.rows[kept], None if self.ids is None else known[kept])


def read_intake(
    bundle: Bundle, data: Source, *, mapping: Path | None = None, id_column: str | None = None
) -> Intake:
    """A single DataFrame has no dated records, so it needs the variables that they would give."""
    whole = study = _without_dropped(bundle)
    names = dict.fromkeys(filter(None, [id_column]), ()) | expected_levels(study)
    if isinstance(data, pd.DataFrame):
        study, site = amended(whole, records=None), Site.at(None, study.data, mapping)
        known = [*names, *whole.columns, *_USUAL_IDS]
        wanted = [header for name in known for header in site.mapping.headers(name)]
        reader = site.reader(table_of(data, "the table", wanted))
        reader.report_stray_entries(known)
        _require_history(whole, reader)
    else:
        site = Site.at(data, study.data, mapping)
        reader = patients_table(study, site)
    patients = read_patients(study, site, reader, outcomes=False)
    values = patients.values if study is whole else read_history(whole, reader, patients.values)
    ids, column = patients.ids, study.data.patient_id
    if id_column or ids is None:
        column = id_column or next((name for name in _USUAL_IDS if reader.has(name)), None)
        ids = reader.ids(column, required=False) if column else None
    require_none(site.problems)
    return Intake(values, reader.rows, None if ids is None else ids.rename(column))


def as_written(study: Study, intake: Intake) -> pd.DataFrame:
    """One table that `read_intake` reads back: numbers in the model's units, levels by name."""
    table = intake.values.copy()
    for name, variable in study.columns.items():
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


def _without_dropped(bundle: Bundle) -> Study:
    """The study with the inputs that training dropped made optional."""
    study, dropped = bundle.study, bundle.model.encoding.preprocessing.dropped
    variables = {
        name: variable.model_copy(update={"input": False}) if name in dropped else variable
        for name, variable in study.variables.items()
    }
    return amended(study, variables=variables)
