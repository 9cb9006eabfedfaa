"""Which counts of outcomes may be published.

The baseline tables, the validation and the treatment comparison all count outcomes, and share
totals. So an outcome's levels are merged into the same lines in every column of a table: all tables
start from the lines that the totals allow, and each merges further for its own columns. A set of
patients that can be had by subtraction then holds a whole cell of one of them. Columns that are not
shown but follow from others count like shown ones. A line that holds two levels is never printed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from hepafed_shared.analyses import horizons
from hepafed_shared.analyses.cohorts import CohortSizes
from hepafed_shared.analyses.patients.census import Census
from hepafed_shared.analyses.patients.levels import Counts
from hepafed_shared.analyses.patients.lines import Lines
from hepafed_shared.analyses.patients.sizes import COHORTS
from hepafed_shared.analyses.patients.strata import arm_names, risk_outcome
from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.study.schema import Study

Layout = dict[str, Lines]


@dataclass(frozen=True)
class Disclosure:
    by_cohort: Layout
    by_arm: Layout | None = None
    """None where even the arms' sizes would give a small count away."""
    by_group: Layout | None = None
    """By arm within the risk groups. None where those are too small to be counted."""
    host: int | None = None
    """The arm that is counted together with the few patients whose treatment is unknown."""

    def arm_names(self, study: Study) -> list[str]:
        return [n + " or unknown" * (i == self.host) for i, n in enumerate(arm_names(study))]


def decide(study: Study, census: Census, sizes: CohortSizes) -> Disclosure:
    gate, names, strata = Gate.of(study), list(study.outcomes), census.strata
    totals = {n: np.array([census.total(own, n) for own in (*COHORTS, "modelled")]) for n in names}
    least = {name: _with_counted(study, census, name, totals) for name in names}
    linked = {name: _linked(study, name, least[name]) for name in names}
    shared = _merged(study, dict.fromkeys(names, Lines.each(3)), linked)
    shared = _apart(study, shared, least, partial(_linked, study))
    shown = [i for i, cohort in enumerate(COHORTS) if sizes.shown(cohort)]
    by_cohort = _merged(study, shared, {n: _table_1(census, n, totals[n][shown]) for n in names})
    for name in names:
        # A column that this outcome withholds cannot be subtracted from.
        own = [i for i in (*shown, -1) if not np.isnan(totals[name][i]).any()]
        gaps = (totals[name][own] - totals[other][own] for other in horizons.ahead_of(study, name))
        if any(horizons.too_close(gate, gap) for gap in gaps):
            by_cohort[name] = by_cohort[name].collapsed()
    if not strata.described:
        return Disclosure(by_cohort, host=strata.host)

    eligible, modelled = census.of["eligible"], census.of["modelled"]
    arms = {name: eligible[name].sum(axis=1) for name in names}
    if study.comparison:
        arms = {n: np.vstack([modelled[n][:, 0], arms[n] - modelled[n][:, 0]]) for n in names}
    by_arm = _narrowed(study, shared, arms)
    if strata.model is None:
        return Disclosure(by_cohort, by_arm, None, strata.host)

    # The validation publishes the confusion matrices of the other two cohorts.
    outcome = risk_outcome(study)
    trained_on, everyone = census.trained_on(outcome), eligible[outcome][:2].sum(axis=0)
    by_group = _narrowed(study, by_arm, {n: np.vstack(list(eligible[n][:2])) for n in names})
    if gate.small(*_at_least(trained_on, everyone)[:, 1:].ravel()):
        by_group[outcome] = by_group[outcome].collapsed()
    return Disclosure(by_cohort, by_arm, by_group, strata.host)


def not_in_training(study: Study, census: Census) -> list[str]:
    """The outcomes whose counts Table 1 withholds in the training cohort. Less those and the
    validation's, the comparison's totals would be what a held-out site withheld."""
    predicted = study.predicted if study.comparison else []
    return [name for name in predicted if np.isnan(census.parts(name)[: len(COHORTS)]).any()]


def _with_counted(study: Study, census: Census, name: str, totals: Counts) -> Floats:
    """With a lower bound for the training cohort, if its outcomes of this column were not asked."""
    unasked = any(np.isnan(totals[own][0]).any() for own in horizons.sharing_a_column(study, name))
    if not (unasked and name in census.of.get("counted", ())):
        return totals[name]
    return np.vstack([census.total("counted", name), totals[name][1:]])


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
    """The columns that are shown, and what the total over all sites leaves for the others."""
    columns = columns[~np.isnan(columns).any(axis=1)]
    rest = census.total("modelled", name) - columns.sum(axis=0)
    return columns if np.isnan(rest).any() else np.vstack([columns, rest])


def _narrowed(study: Study, layout: Layout, columns: Counts) -> Layout:
    return _apart(study, _merged(study, layout, columns), columns, lambda _, gaps: gaps)


def _merged(study: Study, layout: Layout, columns: Counts) -> Layout:
    return {name: lines.merged(columns[name], Gate.of(study)) for name, lines in layout.items()}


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
