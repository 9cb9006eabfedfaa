"""The rows of a baseline table, for any columns of patients."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hepafed_shared.analyses.patients import contrasts
from hepafed_shared.analyses.patients.contrasts import Contrast
from hepafed_shared.analyses.patients.disclosure import Layout, Lines
from hepafed_shared.analyses.patients.levels import Counts, level_names
from hepafed_shared.analyses.patients.measurements import Sample
from hepafed_shared.study.clinical.catalogue import characteristics, score_variables
from hepafed_shared.study.columns import Number
from hepafed_shared.study.schema import Study

WITHHELD = "withheld"


@dataclass(frozen=True)
class Column:
    counts: Counts
    measurements: Mapping[str, Sample]
    against: int | None = None
    """The position of the column that this one is compared with."""


def share(count: float, total: float) -> str:
    return f"{count:,.0f} ({count / total:.1%})" if total else "0"


@dataclass(frozen=True)
class Description:
    study: Study
    columns: Sequence[Column]
    layout: Layout
    missing: Layout
    """Says whose missing count, over all columns together, may be shown."""

    def header(self, titles: Sequence[str]) -> list[str]:
        cells = ["Characteristic", "Missing"]
        for title, column in zip(titles, self.columns, strict=True):
            cells += [title] if column.against is None else [title, "SMD", "P"]
        return cells

    def rows(self) -> Iterator[list[str]]:
        study, scores = self.study, score_variables(self.study)
        for name, variable in characteristics(study).items():
            if name == next(iter(scores), None):
                yield ["Clinical scores"]
            title, missing = variable.label or name, "" if name in scores else self._missing(name)
            if isinstance(variable, Number):
                unit = f", {variable.unit}" if variable.unit else ""
                yield from self._number(name, title + unit, missing)
            else:
                yield from self._category(name, title, missing)
        yield ["Outcomes"]
        for name in study.outcomes:
            yield from self._category(name, study.label(name), self._missing(name))

    def _missing(self, name: str) -> str:
        counts = np.sum([column.counts[name] for column in self.columns], axis=0)
        known = self.missing[name].missing_apart and not np.isnan(counts).any()
        return share(counts[0], counts.sum()) if known else WITHHELD

    def _number(self, name: str, title: str, missing: str) -> Iterator[list[str]]:
        min_cell = self.study.privacy.min_cell
        samples = [column.measurements[name] for column in self.columns]
        shown = {i: s for i, s in enumerate(samples) if not s.discloses(min_cell)}
        spread = max((sample.sd for sample in shown.values()), default=0) or 1
        digits = min(max(1, 1 - math.floor(math.log10(spread))), 9)
        absent = ["–" if sample.size == 0 else WITHHELD for sample in samples]
        means = {i: f"{s.mean:.{digits}f} ± {s.sd:.{digits}f}" for i, s in shown.items()}
        tests = {i: contrasts.of_means(shown[j], shown[i]) for i, j in self._pairs(shown)}
        yield self._row(title, missing, dict(enumerate(absent)) | means, tests)

        # With fewer, a quartile would be within a few patients of the lowest or highest value.
        ranked = {
            i: counts
            for i, sample in shown.items()
            if (counts := sample.histogram) is not None and sample.size >= 4 * min_cell
        }
        medians = {
            i: "{1:g} ({0:g} to {2:g})".format(*shown[i].quartiles().round(digits)) for i in ranked
        }
        tests = {i: contrasts.of_ranks(ranked[j], ranked[i]) for i, j in self._pairs(ranked)}
        yield self._row(" median (IQR)", "", dict(enumerate(absent)) | medians, tests)

    def _category(self, name: str, title: str, missing: str) -> Iterator[list[str]]:
        lines, withheld = self.layout[name], dict.fromkeys(range(len(self.columns)), WITHHELD)
        if not lines.informative:
            yield self._row(title, missing, withheld, {})
            return
        counts = {i: column.counts[name] for i, column in enumerate(self.columns)}
        counts = {i: own for i, own in counts.items() if not np.isnan(own).any()}
        # Tests see the lines as shown, or a P value could give back what was merged.
        recorded = Lines(tuple(line for line in lines.levels if line != (0,)))
        sums = {i: recorded.sums(own) for i, own in counts.items()}
        tests = {
            i: contrasts.of_counts(np.column_stack([sums[j], sums[i]]))
            for i, j in self._pairs(counts)
        }
        cells = [
            withheld | {i: share(sums[i][line], own.sum()) for i, own in counts.items()}
            for line in range(len(recorded.levels))
        ]
        names = level_names(self.study)[name]
        words = [
            " or ".join(names[i] for i in sorted(line, key=lambda i: not i))
            for line in recorded.levels
        ]
        if len(names) == 3:  # Of two levels, the second says it all.
            level = "" if words[1].casefold() == "yes" else f": {words[1]}"
            yield self._row(title + level, missing, cells[1], tests)
            return
        yield self._row(title, missing, {}, tests)
        for word, texts in zip(words, cells, strict=True):
            yield self._row(f" {word}", "", texts, {})

    def _pairs(self, available: Mapping[int, object]) -> list[tuple[int, int]]:
        pairs = ((i, self.columns[i].against) for i in available)
        return [(i, j) for i, j in pairs if j is not None and j in available]

    def _row(
        self, title: str, missing: str, texts: Mapping[int, str], tests: Mapping[int, Contrast]
    ) -> list[str]:
        row = [title, missing]
        for index, column in enumerate(self.columns):
            row.append(texts.get(index, ""))
            if column.against is not None:
                found = tests.get(index, Contrast())
                row.append("" if found.smd is None else f"{found.smd:.2f}")
                untested = "–" if index in tests else ""
                row.append(untested if found.p is None else contrasts.p_value(found.p))
        return row
