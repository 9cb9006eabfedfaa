"""The figures of Table 1, by cohort, and of Table 2, by risk group and treatment."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from hepafed_shared.analyses.analysis import Context
from hepafed_shared.analyses.patients.census import COHORTS, Census
from hepafed_shared.analyses.patients.disclosure import Disclosure, Layout, Lines
from hepafed_shared.analyses.patients.levels import level_names
from hepafed_shared.analyses.patients.measurements import NumberSums, numbers
from hepafed_shared.analyses.patients.strata import Group, threshold
from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Count, Gate, Label, Measure
from hepafed_shared.protocol.rows import Cohort
from hepafed_shared.stats import contrasts
from hepafed_shared.stats.contrasts import Contrast
from hepafed_shared.stats.estimate import Absent
from hepafed_shared.study.schema import Study

T = TypeVar("T")


class Share(NamedTuple):
    patients: Count
    total: Count


class Column(NamedTuple):
    title: Label
    """Its cohort, or the name of its arm."""
    patients: Count | None
    compared: bool
    """With the last column before it that is not."""
    group: Group = "all"


class Row(NamedTuple):
    """By the column's position. A column that is left out is withheld."""

    cells: Mapping[int, Share | tuple[Measure, ...] | Absent]
    contrasts: Mapping[int, Contrast]


@dataclass(frozen=True)
class Baseline:
    columns: list[Column]
    missing: dict[str, Share | None]
    means: dict[str, Row]
    """Each with its standard deviation."""
    quartiles: dict[str, Row]
    levels: dict[str, dict[tuple[int, ...], Row]]
    """For each category and outcome, a row for each set of levels that are counted together."""
    alone: bool
    """Whether a column's sites each obeyed the cell rule alone."""


@dataclass(frozen=True)
class ByTreatment:
    table: Baseline
    threshold: Measure
    arms: list[Count]
    """Reference, treated and unknown. Empty where they are withheld."""
    pooled_unknown: bool


def by_cohort(
    study: Study, counts: Census, measured: Census, allowed: Disclosure, context: Context
) -> Baseline:
    cohorts: tuple[Cohort, ...] = allowed.cohorts
    shown = context.sizes.shown
    columns = [Column(c, shown(c), c != "training" and "training" in cohorts) for c in cohorts]
    whole = all(cohort in cohorts or shown(cohort) == 0 for cohort in COHORTS)
    layouts = allowed.by_cohort, allowed.shared if whole else allowed.by_cohort
    return _table(study, columns, counts, measured, lambda c, i, n: c.total(cohorts[i], n), layouts)


def by_treatment(
    study: Study, counts: Census, measured: Census, allowed: Disclosure, context: Context
) -> ByTreatment:
    """Within the risk groups, unless those are too small to be counted."""
    counts, measured = allowed.as_shown(counts), allowed.as_shown(measured)
    groups: list[Group] = ["high_risk", "low_risk"] if allowed.by_group else ["all"]

    def pick(census: Census, column: int, name: str) -> Floats:
        arm = census.of["eligible"][name][column % 2]
        return np.asarray(arm[column // 2] if allowed.by_group else arm.sum(axis=0))

    sizes = counts.sizes("eligible").astype(int)
    shown = sizes if allowed.by_group else sizes.sum(axis=1, keepdims=True)
    columns = [
        Column(name, shown[arm, i] if allowed.by_arm else None, arm > 0, group)
        for i, group in enumerate(groups)
        for arm, name in enumerate(allowed.arm_names(study))
    ]
    missing = allowed.by_arm or {name: own.collapsed() for name, own in allowed.shared.items()}
    layouts = allowed.by_group or missing, missing
    return ByTreatment(
        _table(study, columns, counts, measured, pick, layouts),
        threshold(study, context.trained.model),
        [round(size) for size in sizes.sum(axis=1) if allowed.by_arm],
        allowed.host is not None,
    )


def _table(
    study: Study,
    columns: list[Column],
    counts: Census,
    measured: Census,
    pick: Callable[[Census, int, str], Floats],
    layouts: tuple[Layout, Layout],
) -> Baseline:
    """`layouts` has the lines of the table, and those that say whose missing count may be shown."""
    gate, every = Gate.of(study), range(len(columns))
    against = {
        i: max(j for j in range(i) if not columns[j].compared) for i in every if columns[i].compared
    }

    def tested(test: Callable[[T, T], Contrast], of: Mapping[int, T]) -> dict[int, Contrast]:
        return {i: test(of[j], of[i]) for i, j in against.items() if i in of and j in of}

    missing, means, quartiles, levels, alone = {}, {}, {}, {}, False
    for name in level_names(study):
        table = {i: own for i in every if not np.isnan(own := pick(counts, i, name)).any()}
        total = sum(table.values(), np.zeros(1))
        told = layouts[1][name].missing_apart and len(table) == len(columns)
        missing[name] = Share(round(total[0]), round(total.sum())) if told else None
        if number := numbers(study).get(name):
            sums = [NumberSums(number, pick(measured, i, name)) for i in every]
            alone |= any(own.histogram is None for own in sums)
            empty = {i: Absent.because("nobody has a value") for i in every if sums[i].size == 0}
            shown = {i: (s.mean, s.sd, s.size) for i, s in enumerate(sums) if not s.discloses(gate)}
            cells = {i: own[:2] for i, own in shown.items()}
            means[name] = Row({**empty, **cells}, tested(contrasts.of_means, shown))
            # With fewer, a quartile would be within a few patients of the lowest or highest value.
            enough = [i for i in shown if sums[i].size >= 4 * gate.min_cell]
            ranked = {i: bins for i in enough if (bins := sums[i].histogram) is not None}
            cells = {i: tuple(sums[i].quartiles()) for i in ranked}
            quartiles[name] = Row({**empty, **cells}, tested(contrasts.of_ranks, ranked))
        elif (lines := layouts[0][name]).informative:
            # Tests see the lines as shown, or a P value could give back what was merged.
            lines = Lines(tuple(line for line in lines.levels if line != (0,)))
            by_line = {i: lines.sums(own) for i, own in table.items()}
            tests = tested(lambda *pair: contrasts.of_counts(np.column_stack(pair)), by_line)
            levels[name] = {
                line: Row({i: Share(by_line[i][k], own.sum()) for i, own in table.items()}, tests)
                for k, line in enumerate(lines.levels)
            }
    return Baseline(columns, missing, means, quartiles, levels, alone)
