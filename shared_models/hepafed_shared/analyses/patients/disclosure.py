"""Which counts of the baseline tables may be published.

A blank cell is given back by its row or column, so nothing is blanked. Levels are merged into
lines ("missing or HBV"), the same in every column, until each cell obeys the cell rule.

The tables share totals, so all start from the lines that those totals allow, and each merges
further for its own columns. A set of patients that can be had by subtraction then holds a whole
cell of one of them. Columns that are not shown but follow from others count like shown ones.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from hepafed_shared.analyses import horizons
from hepafed_shared.analyses.cohorts import CohortSizes
from hepafed_shared.analyses.patients.census import COHORTS, Census
from hepafed_shared.analyses.patients.levels import Counts, level_names
from hepafed_shared.analyses.patients.strata import arm_names, risk_outcome
from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.protocol.rows import Cohort
from hepafed_shared.study.clinical.catalogue import score_variables
from hepafed_shared.study.columns import Category, token
from hepafed_shared.study.schema import Study


@dataclass(frozen=True)
class Lines:
    """A partition of one variable's levels, of which 0 is missing."""

    levels: tuple[tuple[int, ...], ...]

    @property
    def informative(self) -> bool:
        """Whether any two recorded levels are still told apart."""
        return sum(line != (0,) for line in self.levels) > 1

    @property
    def missing_apart(self) -> bool:
        return (0,) in self.levels

    def sums(self, columns: Floats) -> Floats:
        """From a row for each column of a table, to a row for each line."""
        return np.array([columns[..., list(line)].sum(axis=-1) for line in self.levels])

    def merged(self, columns: Floats, gate: Gate) -> "Lines":
        table = self.sums(columns)
        if np.isnan(table).any() or gate.small(*table.sum(axis=0)):
            return self.collapsed()
        held = np.flatnonzero(table.any(axis=1))
        if not len(held):
            return self
        runs = np.split(held, gate.merge(table[held])[1:])
        lines = [tuple(sorted(level for i in run for level in self.levels[i])) for run in runs]
        empty = [line for i, line in enumerate(self.levels) if i not in held]
        return Lines(tuple(sorted(lines + empty)))

    def collapsed(self) -> "Lines":
        return Lines((tuple(sorted(level for line in self.levels for level in line)),))


Layout = dict[str, Lines]


@dataclass(frozen=True)
class Disclosure:
    shared: Layout
    """What the totals over all modelled patients allow."""
    cohorts: tuple[Cohort, ...]
    """The columns of Table 1."""
    by_cohort: Layout
    by_arm: Layout | None
    """None where even the arms' sizes would give a small count away."""
    by_group: Layout | None
    """By arm within the risk groups. None where those are too small to be counted."""
    host: int | None = None
    """The arm that is counted together with the few patients whose treatment is unknown."""

    def as_shown(self, census: Census) -> Census:
        return census if self.host is None else census.with_unknown_in(self.host)

    def arm_names(self, study: Study) -> list[str]:
        return [n + " or unknown" * (i == self.host) for i, n in enumerate(arm_names(study))]


def decide(study: Study, census: Census, sizes: CohortSizes) -> Disclosure:
    gate, names = Gate.of(study), level_names(study)
    narrowed = partial(_narrowed, study)
    totals = {
        name: np.array([census.total(cohort, name) for cohort in (*COHORTS, "modelled")])
        for name in names
    }
    shared = _merged(
        study,
        {name: _first_lines(study, census, name, len(levels)) for name, levels in names.items()},
        {name: _linked(study, name, totals[name]) for name in names},
    )
    shared = _apart(study, shared, totals, partial(_linked, study))
    cohorts = tuple(cohort for cohort in COHORTS if sizes.shown(cohort))
    shown = [COHORTS.index(cohort) for cohort in cohorts]
    by_cohort = _merged(study, shared, {n: _table_1(census, n, totals[n][shown]) for n in names})
    for name in study.outcomes:
        # A column that this outcome withholds cannot be subtracted from.
        own = [i for i in (*shown, -1) if not np.isnan(totals[name][i]).any()]
        gaps = (totals[name][own] - totals[other][own] for other in horizons.ahead_of(study, name))
        # Less the validation's counts and this table's, the total would be one held-out site's.
        exposed = study.comparison and name in study.predicted and np.isnan(totals[name]).any()
        if exposed or any(horizons.too_close(gate, gap) for gap in gaps):
            by_cohort[name] = by_cohort[name].collapsed()
    if study.comparison is None or any(sizes.shown(cohort) is None for cohort in COHORTS):
        return Disclosure(shared, cohorts, by_cohort, None, None)

    few_unknown = gate.small(census.sizes("eligible")[2].sum())
    for host in (0, 1) if few_unknown else (None,):
        counted = census if host is None else census.with_unknown_in(host)
        eligible, modelled = counted.of["eligible"], counted.of["modelled"]
        crossed = {
            n: np.vstack([modelled[n][:, 0], eligible[n].sum(axis=1) - modelled[n][:, 0]])
            for n in names
        }
        if not gate.small(*next(iter(crossed.values())).sum(axis=1)):
            break
    else:
        return Disclosure(shared, cohorts, by_cohort, None, None)
    by_arm = narrowed(shared, crossed)

    # The validation publishes the confusion matrices of the other two cohorts.
    outcome = risk_outcome(study)
    trained_on, everyone = census.of["training"][outcome][0], eligible[outcome][:2].sum(axis=0)
    if min(trained_on.sum(axis=1)) < gate.min_cell or gate.small(
        *counted.sizes("eligible")[:2].ravel()
    ):
        return Disclosure(shared, cohorts, by_cohort, by_arm, None, host)
    by_group = narrowed(by_arm, {name: np.vstack(list(eligible[name][:2])) for name in names})
    if gate.small(*_at_least(trained_on, everyone)[:, 1:].ravel()):
        by_group[outcome] = by_group[outcome].collapsed()
    return Disclosure(shared, cohorts, by_cohort, by_arm, by_group, host)


def _first_lines(study: Study, census: Census, name: str, levels: int) -> Lines:
    """A score's missing count is never apart: less an ingredient's, it is often a small count."""
    counts = [census.total(cohort, name)[0] for cohort in census.of]
    joins = name in score_variables(study) and any(count != 0 for count in counts)
    return Lines(((0, 1),) * joins + tuple((level,) for level in range(2 * joins, levels)))


def _linked(study: Study, name: str, cohorts: Floats) -> Floats:
    """The columns that the tables share, from each cohort's and then their total. The validation
    publishes some outcomes by cohort."""
    training, total = cohorts[0], cohorts[-1]
    if np.isnan(total).any():
        return cohorts[:1]
    if name not in study.predicted:
        return cohorts[-1:]
    if np.isnan(cohorts).any():
        return _at_least(training, total)[None]
    return np.array([training, training + cohorts[1], training + cohorts[2], total])


def _at_least(part: Floats, whole: Floats) -> Floats:
    """The fewest patients that a set can hold if it has `part`, and anyone of the `whole`."""
    return np.where(part == 0, np.minimum(whole, 1), part)


def _table_1(census: Census, name: str, columns: Floats) -> Floats:
    """The columns that are shown, and what the comparison's totals leave for the others."""
    columns = columns[~np.isnan(columns).any(axis=1)]
    if "modelled" not in census.of:
        return columns
    rest = census.total("modelled", name) - columns.sum(axis=0)
    return np.vstack([columns, rest])


def _narrowed(study: Study, layout: Layout, columns: Counts) -> Layout:
    return _apart(study, _merged(study, layout, columns), columns, lambda _, gaps: gaps)


def _merged(study: Study, layout: Layout, columns: Counts) -> Layout:
    layout = {name: lines.merged(columns[name], Gate.of(study)) for name, lines in layout.items()}
    if "baveno_vii" in layout and _baveno_discloses(study, columns):
        layout["baveno_vii"] = layout["baveno_vii"].collapsed()
    return layout


def _apart(
    study: Study, layout: Layout, columns: Counts, told: Callable[[str, Floats], Floats]
) -> Layout:
    """Withholds an outcome that is too close to one ahead of it, in the columns that are `told`."""
    close = {
        name: layout[name].collapsed()
        for name in study.outcomes
        for other in horizons.ahead_of(study, name)
        if horizons.too_close(Gate.of(study), told(name, np.abs(columns[name] - columns[other])))
    }
    return layout | close


def _baveno_discloses(study: Study, columns: Counts) -> bool:
    """High risk less class C is the class B patients with active bleeding, who may be few."""
    sign = study.scores.active_bleeding
    assert sign
    variable = study.columns[sign.variable]
    assert isinstance(variable, Category)
    flags, classes, bleeding = (
        columns[name] for name in ("baveno_vii", "child_pugh_class", sign.variable)
    )
    if not len(flags) == len(classes) == len(bleeding):
        return True
    present = [1 + i for i, v in enumerate(variable.levels) if token(v) in map(token, sign.present)]
    between = flags[:, 2] - classes[:, 3]
    rests = classes[:, 2] - between, bleeding[:, present].sum(axis=1) - between
    return Gate.of(study).small(*between, *np.concatenate(rests))
