"""From the sums to the figures of Table 1, by cohort, and of Table 2, by treatment."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from hepafed_shared.analyses import horizons
from hepafed_shared.analyses.patients.census import Census
from hepafed_shared.analyses.patients.disclosure import Layout
from hepafed_shared.analyses.patients.levels import among
from hepafed_shared.analyses.patients.measurements import QUARTILES, Measured, nearly_constant
from hepafed_shared.analyses.patients.risks import Followed
from hepafed_shared.analyses.patients.sizes import COHORTS, PARTS, in_blocks
from hepafed_shared.analyses.patients.tables import (
    Baseline,
    Cell,
    Column,
    Kind,
    Mean,
    Quartiles,
    Row,
    Share,
)
from hepafed_shared.analyses.patients.withholding import Printable, printable
from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.stats import contrasts
from hepafed_shared.stats.contrasts import Contrast
from hepafed_shared.stats.estimate import Absent, Estimate
from hepafed_shared.stats.quantiles import Histogram
from hepafed_shared.stats.survival import risk_interval
from hepafed_shared.study.clinical.catalogue import characteristics
from hepafed_shared.study.columns import Category
from hepafed_shared.study.schema import Study

T = TypeVar("T")
_NOBODY = Absent.because("nobody has a value")
_BLOCKS_FOR_A_QUARTILE = 40
"""For each site that answers in blocks. A quartile's rank is then off by at most 1.5%."""


@dataclass(frozen=True)
class Sums:
    """Confidential."""

    study: Study
    levels: Census
    measured: Measured
    outcomes: Census
    followed: Followed

    @cached_property
    def printable(self) -> dict[str, Printable]:
        return {n: printable(self.study, self.levels, n) for n in characteristics(self.study)}


@dataclass(frozen=True)
class Table:
    sums: Sums
    columns: list[Column]
    places: list[int]
    """Of the columns, among the parts of Table 1 and then the columns of Table 2."""
    outcomes: Layout
    """The lines that the cell rule allows of each outcome."""
    but_first: Collection[str] = ()
    """The outcomes whose counts are withheld in the first column all the same."""

    def figures(self) -> Baseline:
        study, rows = self.sums.study, {}
        for name, variable in characteristics(study).items():
            rows_of = self._category if isinstance(variable, Category) else self._number
            rows[name] = rows_of(name) + self._missing(name)
        rows |= {name: self._outcome(name) for name in study.outcomes}
        if self.places[0] >= PARTS and not study.description.cuts:
            rows.pop(study.description.group_by or "", None)  # Its levels are the columns.
        for own in rows.values():
            if all(isinstance(cell, Absent) for row in own for cell in row.cells) and own[0].cells:
                del own[1:]
        return Baseline(self.columns, rows)

    @cached_property
    def _gate(self) -> Gate:
        return Gate.of(self.sums.study)

    def _category(self, name: str) -> list[Row]:
        told, counts = self.sums.printable[name], self._pick(self.sums.levels, name)
        lines = {line: cells[self.places] for line, cells in told.levels.items()}
        printed = {line: cells for line, cells in lines.items() if counts.shape[1] > 3 or 2 in line}
        if not printed:
            return [Row("heading", [self._gate.withheld] * len(counts))]
        # A test of cells that are withheld would give them back.
        whole = np.isfinite([told.missing[self.places], *printed.values()]).all(axis=0)
        table = np.column_stack([counts[:, list(line)].sum(axis=1) for line in lines])
        tests = self._tested(_of_counts, {i: table[i] for i in np.flatnonzero(whole).tolist()})
        rows = [
            Row("level", self._shares(cells), {}, tuple(level - 1 for level in line))
            for line, cells in printed.items()
        ]
        if counts.shape[1] == 3:
            return [Row("level", rows[0].cells, tests, rows[0].levels)]
        return [Row("heading", [], tests), *rows]

    def _number(self, name: str) -> list[Row]:
        measured, gate = self.sums.measured, self._gate
        sizes = self._pick(self.sums.levels, name)[:, 1]
        histograms, sums = (self._pick(own, name) for own in (measured.histograms, measured.sums))
        absent = [_NOBODY if size == 0 else gate.withheld for size in sizes]
        moments = {
            i: measured.moments(name, own, counts)
            for i, (own, counts) in enumerate(zip(sums, histograms, strict=True))
            if own[0] >= 2 and not own[-1] and not nearly_constant(gate, counts)
        }
        means: list[Cell] = [
            Mean(*moments[i][:2]) if i in moments else a for i, a in enumerate(absent)
        ]
        quartiles: list[Cell] = [*absent]
        ranked: dict[int, Floats] = {}
        for i, counts in enumerate(histograms):
            # With fewer, a quartile would be within a few patients of the lowest or highest value.
            sites = self._sites_in_blocks(self.places[i])
            if counts.sum() >= gate.min_cell * max(4, _BLOCKS_FOR_A_QUARTILE * sites):
                ranked |= {} if sites else {i: counts}
                found = Histogram(measured.points[name], counts).quantiles(QUARTILES)
                quartiles[i] = Quartiles(*found.tolist())
            elif i in moments:
                quartiles[i] = Absent("withheld: too few patients or sites for quartiles")
        return [
            Row("mean", means, self._tested(contrasts.of_means, moments)),
            Row("quartiles", quartiles, self._tested(contrasts.of_ranks, ranked)),
        ]

    def _sites_in_blocks(self, place: int) -> int:
        study = self.sums.study
        blocks = in_blocks(study, COHORTS[place] if place < PARTS else "eligible")
        return len(study.validation.held_out) * (blocks and self._gate.min_cell > 1)

    def _outcome(self, name: str) -> list[Row]:
        lines, counts = self.outcomes[name], self._pick(self.sums.outcomes, name)
        counts[: name in self.but_first] = np.nan
        outcome, nothing = self.sums.study.outcomes[name], np.full(len(counts), np.nan)
        events = counts[:, 2] if lines.informative and (2,) in lines.levels else nothing
        unknown = counts[:, 0] if lines.missing_apart else np.where(counts[:, 0] == 0, 0, nothing)
        if not outcome.timed:
            whole = np.flatnonzero(np.isfinite(events + unknown)).tolist()
            tests = self._tested(_of_counts, {i: counts[i, 1:] for i in whole})
            return [Row("level", self._shares(events), tests), *self._row("missing", unknown)]
        rows = [Row("events", self._shares(events, percent=False))]
        if outcome.horizon is None:
            return rows + self._row("missing", unknown)
        summaries = self.sums.followed.summaries(self._gate, name)[self.places]
        risks = [self._risk(name, *own) for own in zip(summaries, np.isfinite(events), strict=True)]
        shown = {
            i: (own.value, summaries[i, 3] / summaries[i, 0] ** 2)
            for i, own in enumerate(risks)
            if isinstance(own, Estimate) and own.interval
        }
        first = Row("risk", [*risks], self._tested(contrasts.of_risks, shown))
        return [first, *rows, *self._row("censored", unknown)]

    def _risk(self, name: str, summary: Floats, events_shown: bool) -> Estimate | Absent:
        """A risk times the patients is close to the events, unless many are censored. Its interval
        gives them back in any case, and so does its difference from a risk at a nearby horizon."""
        (patients, events, expected, spread), least = summary, self._gate.min_cell
        if patients == 0:
            return _NOBODY
        if patients > 0 and np.isnan(expected):
            return Absent.because(f"fewer than {least} patients were followed to the horizon")
        risk = np.minimum(expected / patients, 1)
        if events_shown and patients > 0:
            low, high = risk_interval(risk, spread / patients**2)
            return Estimate(float(risk), (float(low), float(high)))
        apart = events >= least and expected - events >= least / 2
        first = not horizons.ahead_of(self.sums.study, name)
        return Estimate(float(risk)) if apart and first else self._gate.withheld

    def _missing(self, name: str) -> list[Row]:
        """A dose's or a duration's missing values are not a share of the column."""
        cells = self.sums.printable[name].missing[self.places]
        if not self._pick(self.sums.levels, name)[:, 0].any():
            return []
        return [Row("missing", self._shares(cells, percent=not among(self.sums.study, name)))]

    def _row(self, kind: Kind, counts: Floats) -> list[Row]:
        return [Row(kind, self._shares(counts))] if counts.any() else []

    def _shares(self, counts: Floats, *, percent: bool = True) -> list[Cell]:
        cells: list[Cell] = []
        for count, column in zip(counts, self.columns, strict=True):
            size = column.patients if isinstance(column.patients, int) else 0
            share = count / size if percent and size else None
            cells.append(self._gate.withheld if np.isnan(count) else Share(round(count), share))
        return cells

    def _pick(self, census: Census, name: str) -> Floats:
        return census.rows(name)[self.places]

    def _tested(self, test: Callable[[T, T], Contrast], of: Mapping[int, T]) -> dict[int, Contrast]:
        found, first = {}, 0
        for i, column in enumerate(self.columns):
            first = first if column.compared else i
            if column.compared and i in of and first in of:
                found[i] = test(of[first], of[i])
        return found


def _of_counts(*columns: Floats) -> Contrast:
    return contrasts.of_counts(np.column_stack(columns))
