"""Words the baseline tables."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from hepafed_server.report.findings import Table
from hepafed_server.report.wording import WITHHELD, p_value, share
from hepafed_shared.analyses.patients.baseline import Baseline, ByTreatment, Row
from hepafed_shared.analyses.patients.levels import level_names
from hepafed_shared.analyses.patients.strata import GROUPS
from hepafed_shared.stats.contrasts import Contrast
from hepafed_shared.stats.estimate import Absent
from hepafed_shared.study.clinical.catalogue import characteristics, score_variables
from hepafed_shared.study.columns import Number
from hepafed_shared.study.schema import Study

_KEY = (
    "Numbers are mean ± SD (Welch's t test) and median with quartiles (Mann-Whitney test) of the "
    "recorded values. Categories and outcomes are n (% of the whole column, unknown ones too), "
    "with the χ² or Fisher's test. SMD is "
    "the absolute standardized difference. A dash is not estimable: nobody has a value, or all "
    "have the same. So that no count under {} shows or follows by subtraction, rare levels are "
    "merged, a few missing values are counted with the first level, and what is left is withheld."
)


def by_cohort(study: Study, table: Baseline) -> Table:
    note = f"Each cohort is compared with the training cohort. {_KEY}" + table.alone * (
        " The one or two held-out sites each obey the rule alone: they give no quartiles, and "
        "nothing of a variable with a few patients in any cell."
    )
    return _table(study, table, "cohort", [c.title.capitalize() for c in table.columns], note)


def by_treatment(study: Study, found: ByTreatment) -> Table:
    columns, note = found.table.columns, _KEY
    grouped = columns[0].group != "all"
    if not found.arms:
        why = "beside the cohorts' sizes they would reveal a few patients"
        note = f"All counts are withheld: {why}. {note}"
    elif not grouped:
        note = f"A risk group has too few patients to be counted apart. {note}"
    if found.pooled_unknown:
        note = f"The few patients whose treatment is unknown are counted with one arm. {note}"
    titles = [f"{GROUPS[c.group]}, " * grouped + c.title for c in columns]
    return _table(study, found.table, "risk group and " * grouped + "treatment", titles, note)


def _table(study: Study, table: Baseline, by: str, titles: list[str], note: str) -> Table:
    header = ["Characteristic", "Missing"]
    for title, column in zip(titles, table.columns, strict=True):
        size = "" if column.patients is None else f" (n = {column.patients:,})"
        header += [title + size, *["SMD", "P"] * column.compared]
    name, title = f"baseline-by-{by.split()[-1]}", f"Baseline characteristics and outcomes, by {by}"
    return Table(name, title, header, [*_rows(study, table)], note.format(study.privacy.min_cell))


def _rows(study: Study, table: Baseline) -> Iterator[list[str]]:
    def line(title: str, missing: str, row: Row, words: Callable[..., str]) -> list[str]:
        texts = [title, missing]
        for index, column in enumerate(table.columns):
            cell: Any = row.cells.get(index)
            texts.append("–" if isinstance(cell, Absent) else words(*cell) if cell else WITHHELD)
            found = row.contrasts.get(index, Contrast())
            smd = "" if found.smd is None else f"{found.smd:.2f}"
            texts += [smd, p_value(found.p) or "–" * (index in row.contrasts)] * column.compared
        return texts

    variables, scores = characteristics(study), score_variables(study)
    headings = {next(iter(scores), ""): "Clinical scores", next(iter(study.outcomes)): "Outcomes"}
    for name, levels in level_names(study).items():
        if name in headings:
            yield [headings[name]]
        variable, lacking = variables.get(name), table.missing[name]
        title = (variable or study.outcomes[name]).label or name
        missing = "" if name in scores else share(*lacking) if lacking else WITHHELD
        if isinstance(variable, Number):
            means = table.means[name]
            sds = (cell[1] for cell in means.cells.values() if isinstance(cell, tuple))
            digits = min(max(1, 1 - math.floor(math.log10(max(sds, default=0) or 1))), 9)
            title += f", {variable.unit}" if variable.unit else ""
            yield line(title, missing, means, f"{{:.{digits}f}} ± {{:.{digits}f}}".format)
            yield line(" median (IQR)", "", table.quartiles[name], partial(_quartiles, digits))
            continue
        rows = {
            " or ".join(levels[i] for i in sorted(merged, key=lambda i: not i)): row
            for merged, row in table.levels.get(name, {}).items()
        }
        if not rows:
            yield line(title, missing, Row({}, {}), share)
        elif len(levels) == 3:  # Of two levels, the second says it all.
            word, row = rows.popitem()
            yield line(title + f": {word}" * (word.casefold() != "yes"), missing, row, share)
        else:
            blank = dict.fromkeys(range(len(table.columns)), (0.0,))
            yield line(title, missing, next(iter(rows.values()))._replace(cells=blank), "".format)
            for word, row in rows.items():
                yield line(f" {word}", "", Row(row.cells, {}), share)


def _quartiles(digits: int, *quartiles: float) -> str:
    return "{1:g} ({0:g} to {2:g})".format(*np.round(quartiles, digits))
