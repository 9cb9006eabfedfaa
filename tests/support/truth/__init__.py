"""Compares all that a study publishes with what its pooled patients give.

Each module of tests/truths registers truths for some results, tables and figures:

    @truth.results("metrics.*.*.*")
    def aucs(pooled, entry, kind, cohort, outcome):
        entry["auc"].near(roc_auc_score(...), within=0.002)

    @truth.table("auc")
    def auc_table(pooled, table):
        for row in table.rows:
            row["AUC"].near(value, low, high, within=0.002)  # "0.81 (0.75 to 0.87)"

    @truth.figure("roc*")
    def roc_curves(pooled, figure):
        for panel in figure.panels:
            for line in panel.lines:
                line.near(y=true_curve(line.x), within=0.05)

A number that no truth looks at fails tests/test_truth.py as a wrong one does. To list both:

    python -m tests.support.truth STUDY [PATTERN]
"""

import importlib
import json
import pkgutil
import traceback
from fnmatch import fnmatchcase

from hepafed_server.report.findings import Figure, Table
from tests.support.truth.drawn import ShownFigure
from tests.support.truth.shown import Entry, ShownTable, Tally

_TRUTHS = {"results": [], "table": [], "figure": []}


def _registrar(kind):
    def registrar(*patterns):
        def register(check):
            _TRUTHS[kind] += [(pattern, check) for pattern in patterns]
            return check

        return register

    return registrar


results = _registrar("results")
"""By a dotted path into results.json. The truth also gets the key that each * stood for."""
table, figure = _registrar("table"), _registrar("figure")
"""By a pattern on the name."""


def compare(pooled, results, findings):
    """The tally, with what is `wrong` and what is `unchecked`."""
    for module in pkgutil.iter_modules(importlib.import_module("tests.truths").__path__):
        importlib.import_module(f"tests.truths.{module.name}")
    tally = Tally(pooled.names)

    def apply(check, shown, *keys):
        try:
            check(pooled, shown, *keys)
        except Exception:
            tally.wrong.append(f"{shown.where}: {traceback.format_exc(-2)}")

    root = Entry(tally, "results", json.loads(json.dumps(results)))
    for pattern, check in _TRUTHS["results"]:
        for entry, keys in root.matching(pattern.split(".")):
            apply(check, entry, *keys)
    for part in (part for finding in findings for part in finding.parts):
        if isinstance(part, Table | Figure):
            kind = "table" if isinstance(part, Table) else "figure"
            shown = (ShownTable if kind == "table" else ShownFigure)(tally, part)
            for pattern, check in _TRUTHS[kind]:
                if fnmatchcase(part.name, pattern):
                    apply(check, shown)
    return tally
