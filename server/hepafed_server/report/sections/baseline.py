"""Words the baseline tables."""

import math
from collections.abc import Iterator, Sequence

from hepafed_server.report.findings import Table
from hepafed_server.report.wording import Footnotes, number, p_value
from hepafed_shared.analyses.patients.levels import among
from hepafed_shared.analyses.patients.strata import GROUPS
from hepafed_shared.analyses.patients.tables import Baseline, Cell, Mean, Quartiles, Row, Share
from hepafed_shared.stats.estimate import Absent, Estimate
from hepafed_shared.study.clinical.catalogue import characteristics, label_of, score_variables
from hepafed_shared.study.columns import Category, Number, Variable, either
from hepafed_shared.study.schema import Study

_KEY = (
    "Numbers are mean ± SD, and median (lower to upper quartile), of the recorded values. "
    "Categories are n (% of the whole column). "
    "A variable without a row for missing values has none."
)
_NOISED_KEY = (
    "Every figure carries privacy noise. Numbers are median (lower to upper quartile) of the "
    "recorded values. Categories are n (% of the whole column). Missing values have a row where "
    "their number stands out from the noise."
)
_RISKS = (
    "A risk is the Kaplan-Meier estimate at the horizon, or the Aalen-Johansen estimate where "
    "other events compete, with its 95% interval."
)
_TESTS = (
    "SMD is the absolute standardized difference. P is from Welch's t test for means, the "
    "Mann-Whitney test for medians, Wald's test for risks, and the χ² or Fisher's test for the "
    "recorded levels. A dash means that all have the same value."
)


def baseline_table(study: Study, table: Baseline, name: str, by: str, note: str = "") -> Table:
    header, sign = ["Characteristic"], "≈" if study.private else "="
    for column in table.columns:
        title = column.title if column.group == "all" else f"{GROUPS[column.group]}, {column.title}"
        size = "" if isinstance(column.patients, Absent) else f" (n {sign} {column.patients:,})"
        header += [title + size, *["SMD", "P"] * column.compared]
    notes = Footnotes()
    rows = list(_rows(study, table, notes))
    kinds = {row.kind for own in table.rows.values() for row in own}
    key = [
        note,
        _NOISED_KEY if study.private else _KEY,
        _RISKS * ("risk" in kinds),
        _TESTS * ("P" in header),
    ]
    title = f"Baseline characteristics{' and outcomes' * bool(study.outcomes)}{by}"
    return Table(name, title, header, rows, notes.under(" ".join(filter(None, key))))


def _rows(study: Study, table: Baseline, notes: Footnotes) -> Iterator[list[str]]:
    variables = characteristics(study)
    kinds = {"Clinical scores": [*score_variables(study)], "Outcomes": [*study.outcomes]}
    headings = {
        next((n for n in table.rows if n in own), ""): title for title, own in kinds.items()
    }
    for name, rows in table.rows.items():
        if name in headings:
            yield [headings[name]]
        for position, row in enumerate(rows):
            texts, digits = [_title(study, name, variables.get(name), row, position)], _digits(row)
            for index, column in enumerate(table.columns):
                texts.append(_cell(row.cells[index], digits, notes) if row.cells else "")
                found = row.contrasts.get(index)
                smd = "" if found is None or found.smd is None else f"{found.smd:.2f}"
                texts += [smd, "" if found is None else p_value(found.p) or "–"] * column.compared
            yield texts


def _title(study: Study, name: str, variable: Variable | None, row: Row, position: int) -> str:
    """A variable's first row names it, and its further rows are indented."""
    title, level = label_of(study, name), ""
    if isinstance(variable, Category):
        level = either(variable.named(int(own)) for own in row.levels)
    if position:
        further = {
            "quartiles": "Median (quartiles)",
            "events": "Events by then",
            "censored": "Censored before then, or unknown",
            "missing": "Missing",
        }
        return f" {further.get(row.kind, level)}"
    if isinstance(variable, Number):
        own = among(study, name)
        drug = study.records and own in study.records.drugs
        whom = own and ("among users" if drug else "among those who have it")
        return ", ".join(filter(None, [title, variable.unit, whom]))
    if row.kind == "risk":
        unit = study.data.time_unit or ("days" if study.records else "")
        horizon = f"{study.outcomes[name].horizon:g}"
        return f"{title}, risk at {horizon} {unit}" if unit else f"{title}, risk at time {horizon}"
    if row.kind == "events":
        return f"{title}, events"
    return f"{title}: {level}" if level and level.casefold() != "yes" else title


def _digits(row: Row) -> int:
    """Two figures of a deviation. Three of a quartile, and of the distance between them."""
    scales: Sequence[float] = [10 * cell.sd for cell in row.cells if isinstance(cell, Mean)]
    if quartiles := [cell for cell in row.cells if isinstance(cell, Quartiles)]:
        scales = [abs(x) for cell in quartiles for x in (*cell, cell.upper - cell.lower)]
    least = min(filter(None, scales), default=10)
    return min(max(1, 2 - math.floor(math.log10(least))), 12)


def _cell(cell: Cell, digits: int, notes: Footnotes) -> str:
    match cell:
        case Mean(mean, sd):
            return f"{number(mean, digits)} ± {number(sd, digits)}"
        case Quartiles():
            lower, median, upper = (number(x, digits).rstrip("0").rstrip(".") for x in cell)
            return f"{median} ({lower} to {upper})"
        case Estimate(value, (low, high)) if low < high:
            return f"{value:.1%} ({low:.1%} to {high:.1%})"
        case Estimate(value, None):
            return f"{value:.1%}" + notes.mark("no interval, as it would give the withheld events")
        case Estimate(value):
            return f"{value:.1%}"
        case Share(int(patients), float(share)) if patients:
            return f"{patients:,} ({share:.1%})"
    return notes.cell(cell.patients if isinstance(cell, Share) else cell)
