"""Laboratory values: each patient's latest in a window that ends on the index date."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from hepafed_shared.arrays import Bools, Floats, Ints
from hepafed_shared.data.parsing.bounds import SIGNS, Bounds
from hepafed_shared.data.parsing.declared import Parsed
from hepafed_shared.data.parsing.reader import Reader
from hepafed_shared.data.parsing.site import Site
from hepafed_shared.data.readers.cells import matching
from hepafed_shared.data.readers.problems import quoted
from hepafed_shared.data.records.coded import kinds_of, narrowed
from hepafed_shared.data.records.linking import of_cohort, owners
from hepafed_shared.data.records.names import OMOP, CodedTable, Names
from hepafed_shared.data.records.timeline import Index, Times
from hepafed_shared.data.records.vocabulary import Vocabulary, concept_ids
from hepafed_shared.study import units
from hepafed_shared.study.columns import Number
from hepafed_shared.study.records import Measurement
from hepafed_shared.study.schema import Study

_OPERATORS = SIGNS | {"≤": -1, "≥": 1, "0": 0}
_OPERATORS |= {"4171756": -2, "4171754": -1, "4172703": 0, "4171755": 1, "4172704": 2}
# OMOP's usual unit concepts, for an export without its concept table.
_UNITS = {
    **{8840: "mg/dL", 8713: "g/dL", 8636: "g/L", 8751: "mg/L", 8749: "umol/L", 8753: "mmol/L"},
    **{8645: "U/L", 8923: "IU/L", 8842: "ng/mL", 8748: "ug/L", 8848: "10*3/uL", 9444: "10*9/L"},
    **{8815: "10*6/uL", 8734: "10*12/L", 8554: "%", 8876: "mm[Hg]", 9529: "kg", 8582: "cm"},
}


@dataclass(frozen=True)
class _Results:
    """One variable's results in one unit."""

    reader: Reader
    rows: pd.DataFrame
    """Each one's owner, moment and value."""
    bounds: Bounds | None


def read_measurements(
    study: Study,
    wanted: dict[str, Measurement],
    site: Site,
    names: Names,
    ids: pd.Index,
    index: Index,
    vocabulary: Vocabulary,
) -> Parsed:
    parsed, results = Parsed(), {name: list[_Results]() for name in wanted}
    variables = {n: one for n in wanted if isinstance(one := study.variables[n], Number)}
    lists, cohort = [one.listed for one in wanted.values()], of_cohort(names.id, ids)
    for table in names.measurements:
        only = narrowed(site, table, vocabulary, lambda kinds: list(map(kinds.on, lists)), cohort)
        columns = [names.id, table.date, *table.coding, names.value, names.unit, names.operator]
        columns += [table.clock, "unit_concept_id", "value_source_value"] if names is OMOP else []
        required = table is names.measurements[0]
        reader = site.table(
            *table.names, expected=columns, required=required, where=[*cohort, only]
        )
        if not reader:
            continue
        own = owners(reader, names.id, ids)
        kinds = kinds_of(reader, table, vocabulary, own >= 0)
        for name, measurement in wanted.items():
            if not (rows := kinds.marked(kinds.on(measurement.listed))).any():
                continue
            parsed.matched.add(f"records.measurements.{name}")
            times = Times.read(reader.part(rows), table.date)
            if study.records and study.records.undated == "refuse":
                times.require(np.ones(rows.sum(), bool))
            days = index.since(times, own[rows])
            recent = (-measurement.window <= days) & (days <= 0)
            part = times.reader.part(recent)
            found = pd.DataFrame(
                {"owner": own[rows][recent], "moment": days[recent] + _clock(part, table)}
            )
            results[name] += _converted(site, part, names, name, variables[name], found, vocabulary)
    for name, own_results in results.items():
        if own_results:
            _take_latest(name, variables[name], own_results, len(ids), parsed)
    return parsed


def _converted(
    site: Site,
    reader: Reader,
    names: Names,
    name: str,
    variable: Number,
    rows: pd.DataFrame,
    vocabulary: Vocabulary,
) -> list[_Results]:
    """Unit by unit, each through the reading that a column of the patients' table gets."""
    mapped, written = site.mapping.of(name), stated_units(reader, names, vocabulary)
    valued = reader.cells(names.value).filled
    stated = sorted(set(written[valued]) - {""})
    factors = [units.factor(unit, variable.unit or stated[0]) for unit in stated]
    if not all(factor and abs(factor - 1) < 1e-9 for factor in factors):
        message = f"{name} is measured in {quoted(stated)}"
        if variable.unit is None:
            reader.report(names.unit, valued, f"{message}. Give the variable a unit in the study.")
        elif not (mapped.unit or mapped.factor):
            message += (
                f", and here in no unit. Fill it in, or set the unit of {name} in the mapping."
            )
            reader.report(names.unit, valued & (written == ""), message)
    unbounded, found = variable.model_copy(update={"range": (-np.inf, np.inf)}), []
    for unit in sorted(set(written[valued])):
        chosen, value = valued & (written == unit), reader.mapping.of(names.value)
        own: dict[str, object] = {
            "column": value.column or names.value,
            "missing": value.missing + mapped.missing,
        }
        own |= {"detection_limits": mapped.detection_limits or value.detection_limits}
        own |= {"unit": unit} if unit and variable.unit and not mapped.factor else {}
        part = reader.part(chosen).with_column(name, mapped.model_copy(update=own))
        values, bounds = part.measured(name, unbounded, _signs(part, names))
        found.append(_Results(part, rows[chosen].assign(value=values), bounds))
    return found


def _take_latest(
    name: str, variable: Number, results: list[_Results], patients: int, parsed: Parsed
) -> None:
    """Of results at the same moment, the middle one counts, whatever the order of the rows."""
    table = pd.concat(
        [
            one.rows.assign(
                part=at,
                row=np.arange(len(one.rows)),
                limit=one.bounds.limits if one.bounds else np.nan,
                sign=one.bounds.signs if one.bounds else 0,
            )
            for at, one in enumerate(results)
        ]
    ).dropna(subset=["value", "limit"], how="all")
    table = table[table["moment"] == table.groupby("owner")["moment"].transform("max")]
    ties = (table := table.sort_values(["owner", "value", "sign"])).groupby("owner")
    table = table[ties.cumcount() == (ties["row"].transform("size") - 1) // 2]
    low, high = variable.range
    faulty = ((table["value"] < low) | (table["value"] > high)).to_numpy()
    for at, one in enumerate(results):
        own = table[faulty & (table["part"] == at)]
        unit = f" {variable.unit}" if variable.unit else ""
        message = (
            f"{quoted([f'{value:.6g}' for value in own['value']])}: outside the range {low:g} to "
        )
        message += f"{high:g}{unit}. Correct it, or list it under this column's missing."
        one.reader.report(name, np.isin(np.arange(len(one.rows)), own["row"]), message)
    latest = table[~faulty].set_index("owner").reindex(range(patients))
    parsed.values[name] = latest["value"].to_numpy(float, copy=True)
    bounded = [one.bounds for one in results if one.bounds]
    if bounded and latest["limit"].notna().any():

        def refuse(patients: Bools, message: str) -> None:
            for at, one in enumerate(results):
                rows = latest["row"][patients & (latest["part"] == at).to_numpy()]
                if one.bounds:
                    one.bounds.report(np.isin(np.arange(len(one.rows)), rows), message)

        signs = latest["sign"].fillna(0).to_numpy(int)
        parsed.bounds[name] = replace(
            bounded[0], report=refuse, limits=latest["limit"].to_numpy(), signs=signs
        )


def stated_units(reader: Reader, names: Names, vocabulary: Vocabulary) -> np.ndarray:
    """OMOP's unit concept goes first, since a value may have been converted from its source's."""
    written = np.full(len(reader), "", object)
    if reader.has(names.unit):
        texts = reader.texts(names.unit)
        written = np.append(texts.categories.to_numpy(), "")[texts.codes]
    rows, concepts = pd.factorize(concept_ids(reader, "unit_concept_id" if names is OMOP else ""))
    codes = vocabulary.describe(concepts)["concept_code"]
    named = zip(concepts.tolist(), codes, strict=True)
    standard = pd.Series(
        [code or _UNITS.get(one, "") for one, code in named], dtype=object
    ).to_numpy()[rows]
    return np.where(standard == "", written, standard)


def _signs(reader: Reader, names: Names) -> Ints:
    """From the operator, or else from the start of the value as the source wrote it."""
    signs = np.zeros(len(reader), int)
    if names is OMOP and reader.has("value_source_value"):
        cells = reader.cells("value_source_value")
        for sign, side in SIGNS.items():
            signs[matching(cells.texts, f"^{sign}[^=]")[cells.codes]] = side
    if reader.has(names.operator):
        found = np.nan_to_num(reader.levels(names.operator, list(_OPERATORS)), nan=-1).astype(int)
        stated = np.array([*_OPERATORS.values(), 0])[found]
        signs = np.where(stated != 0, stated, signs)
    return signs


def _clock(reader: Reader, table: CodedTable) -> Floats:
    """The time of day as a share of the day, where it is given."""
    cells = reader.cells(table.clock if table.clock and reader.has(table.clock) else table.date)
    texts = pd.Series(cells.texts.to_numpy(zero_copy_only=False), dtype=object)
    parts = texts.str.extract(r"(?i)[ T:](\d\d?):(\d\d)(?::(\d\d))? *([ap](?=\.?m))?")
    hours, minutes, seconds = (parts[at].astype(float).fillna(0) for at in range(3))
    hours = hours.where(parts[3].isna(), hours % 12 + 12 * parts[3].isin(["p", "P"]))
    return np.asarray(((hours + minutes / 60 + seconds / 3600) / 24).to_numpy()[cells.codes])
