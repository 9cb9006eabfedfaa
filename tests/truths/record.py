"""The record of the study: who took part, the software and the checklist."""

import platform
from importlib.metadata import version

from tests.support import truth


@truth.results("format")
def results_format(pooled, entry):
    entry.near(1)


@truth.results("exchanges")
def exchanges(pooled, entry):
    entry.near(pooled.exchanges)


@truth.table("sites")
def sites(pooled, table):
    held_out = sorted(pooled.study.validation.held_out)
    for row in table.rows:
        external = row["Role"].text.startswith("External")
        names = [name for name in pooled.sites if (name in held_out) == external]
        row["Sites"].near(len(names))
        row["Names"].says(", ".join(sorted(names, key=row["Names"].text.split(", ").index)))


@truth.table("software")
def software(pooled, table):
    for name, shown in (row.cells for row in table.rows):
        shown.says(platform.python_version() if name.text == "Python" else version(name.text))


@truth.table("tripod")
def checklist(pooled, table):
    titles = {finding.title for finding in pooled.findings if finding.parts}
    for row in table.rows:
        for number in row["Item"].numbers:
            number.holds(1 <= number.value <= 27, "TRIPOD+AI has 27 items")
        named = row["Section"].text.split("; ")
        assert set(named) <= titles or named == ["Not in this report"]
        row["Section"].says("; ".join(named))
