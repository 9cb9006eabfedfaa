"""One outcome's follow-up at a site: its life table, and each patient's censoring weight.

Censoring is taken to be the same for everyone, unless it clearly differs by site or by an input.
Inputs are chosen one at a time, each given the site and those before it. Their log hazard ratios
and the site's add up to an index. Patients with about the same index form a stratum, and each
stratum has its own Kaplan-Meier estimate of censoring.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from pydantic import Field

from hepafed_shared.arrays import Array, Bools, Floats, Frozen, Ints
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.protocol.outcomes import CENSORED, FollowUp
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.stats import censoring
from hepafed_shared.stats.roc import binned, tabulated
from hepafed_shared.study.columns import Category
from hepafed_shared.study.schema import Study

INTERVALS = 256
"""Equal parts of the time up to the horizon."""
LIFE_TABLE = (INTERVALS + 1, 3)
FEWEST_CENSORED = 20
"""With fewer, no difference in censoring is looked for."""
MOST_FACTORS = 2
_SMALLEST_STRATUM = 40


@dataclass(frozen=True, repr=False)
class Exits:
    """When and why each patient leaves, up to the horizon."""

    labels: Floats
    censored: Bools
    intervals: Ints
    """`INTERVALS` for a patient who reaches the horizon."""
    statuses: Ints

    @classmethod
    def of(cls, study: Study, patients: Patients, outcome: str) -> Self:
        labels, horizon = patients.labels[outcome].to_numpy(), study.outcomes[outcome].horizon
        end = horizon or np.inf
        follow_up = FollowUp.of(patients, outcome).until(end)
        censored = follow_up.censored_before(end) & np.isnan(labels) & bool(horizon)
        statuses = np.nan_to_num(follow_up.status).astype(int)
        share = np.nan_to_num(follow_up.time / end)
        intervals = np.clip(np.ceil(share * INTERVALS) - 1, 0, INTERVALS - 1).astype(int)
        leaves = censored | (statuses != CENSORED)
        return cls(labels, censored, np.where(leaves, intervals, INTERVALS), statuses)

    @property
    def known(self) -> Bools:
        return np.asarray(self.censored | ~np.isnan(self.labels))

    def life_table(self) -> Floats:
        return tabulated((self.intervals, self.statuses), LIFE_TABLE, 1.0 * self.known)

    def stratified(self, strata: Ints) -> Floats:
        cells = strata, self.intervals, self.statuses
        return tabulated(cells, (censoring.STRATA, *LIFE_TABLE), 1.0 * self.known)

    def against(self, life_table: Floats, index: Floats | float = 0.0) -> Floats:
        """Whether each patient was censored, and how often one with this index would be."""
        observed = 1.0 * self.censored
        expected = censoring.expected(life_table, self.intervals, observed) * np.exp(index)
        return np.asarray(np.array([observed, expected]) * self.known)

    def weighted(self, table: Floats, strata: Ints | int = 0) -> Floats:
        return np.where(np.isnan(self.labels), 0.0, table[strata, self.intervals])


class Factor(Frozen):
    """An input, in groups: a category's levels or a number's bins, and last the missing."""

    cuts: Array
    log_ratios: Array | None = None
    """Of each group's hazard of censoring."""

    @property
    def width(self) -> int:
        return len(self.cuts) + 2

    def groups(self, values: Floats) -> Ints:
        return np.where(np.isnan(values), self.width - 1, binned(values, self.cuts))

    def totals(self, values: Floats, terms: Floats) -> Floats:
        """Each row of `terms`, by group."""
        return np.array([np.bincount(self.groups(values), own, self.width) for own in terms])


class Censoring(Frozen):
    """What the coordinator has found of one outcome's censoring in one cohort."""

    life_table: Array
    factors: dict[str, Factor] = Field({})
    by_site: bool = False
    weights: Array | None = None
    """For each stratum and interval. Sites that answer alone work out their own."""


@dataclass(frozen=True)
class Outcome:
    exits: Exits
    gate: Gate
    alone: bool

    def few(self, members: Bools | bool = True) -> bool:
        """Whether these patients are a small count, or those with or without the outcome are."""
        groups = self.exits.known, self.exits.labels == 1, self.exits.labels == 0
        return self.gate.small(*((own & members).sum() for own in groups))

    def life_table(self) -> Floats:
        """Alone, a site moves each run of `min_cell` patients to the run's mean interval."""
        table = self.exits.life_table()
        if not self.alone:
            return table
        gathered = np.zeros(LIFE_TABLE)
        if not self.few():
            for status, counts in enumerate(table[:-1].T):
                gathered[:-1, status] = 0 if (own := self.gate.gathered(counts)) is None else own
            gathered[-1] = 0 if self.gate.small(*table[-1]) else table[-1]
        return gathered

    def strata(self, values: pd.DataFrame, found: Censoring) -> Ints:
        index = index_of(found.factors, values)
        if found.by_site:
            index += censoring.log_ratios(*self.exits.against(found.life_table, index).sum(1))
        return censoring.stratum(index)

    def weights(self, study: Study, values: pd.DataFrame, found: Censoring | None) -> Floats:
        if self.alone and self.exits.known.any() and not self.few():
            elsewhere = np.maximum(found.life_table - self.life_table(), 0) if found else 0.0
            return weights_at_hand(study, self.exits, values, elsewhere=elsewhere)
        if found is None or found.weights is None:
            return 1.0 * ~np.isnan(self.exits.labels)
        return self.exits.weighted(found.weights, self.strata(values, found))


def factors_of(study: Study, cuts: Mapping[str, Floats]) -> dict[str, Factor]:
    """Each category among the inputs, and each number that has `cuts`."""
    return {
        name: Factor(
            cuts=np.arange(1.0, len(own.levels)) if isinstance(own, Category) else cuts[name]
        )
        for name, own in study.inputs.items()
        if isinstance(own, Category) or name in cuts
    }


def index_of(factors: Mapping[str, Factor], values: pd.DataFrame) -> Floats:
    """The sum of each patient's log hazard ratios, over the factors that have been chosen."""
    index = np.zeros(len(values))
    for name, factor in factors.items():
        if factor.log_ratios is not None:
            index += factor.log_ratios[factor.groups(values[name].to_numpy())]
    return index


def with_clearest(
    factors: dict[str, Factor], totals: Mapping[str, Floats], noise: float = 0.0
) -> dict[str, Factor] | None:
    """The factors, with ratios for the one by which censoring most clearly differs, if any does.

    `totals` has each one's numbers censored and expected, by group.
    """
    surprises = {name: censoring.surprise(own[0], own[1], noise) for name, own in totals.items()}
    best = max(surprises, key=lambda name: np.subtract(*surprises[name]), default=None)
    if best is None or not censoring.differs(surprises[best], len(factors) + 1):
        return None
    before = factors[best].log_ratios
    ratios = censoring.log_ratios(*totals[best]) + (0.0 if before is None else before)
    return factors | {best: Factor(cuts=factors[best].cuts, log_ratios=ratios)}


def stratum_weights(tables: Floats) -> Floats:
    """`censoring.weights`, where a small stratum has first joined its neighbour."""
    starts = Gate(_SMALLEST_STRATUM).merge(tables.sum((1, 2)))
    merged = censoring.weights(np.add.reduceat(tables, starts))
    return np.repeat(merged, np.diff([*starts, len(tables)]), axis=0)


def weights_at_hand(
    study: Study,
    exits: Exits,
    values: pd.DataFrame,
    sites: Ints | None = None,
    elsewhere: Floats | float = 0.0,
) -> Floats:
    """The weights of patients who are all in one place. `sites` numbers each one's site.

    `elsewhere` is the life table of the cohort's other site. It is pooled with these patients',
    unless censoring differs between the two or by an input.
    """
    own = exits.life_table()
    table = own + elsewhere
    if exits.censored.sum() < FEWEST_CENSORED and not np.any(elsewhere):
        return exits.weighted(censoring.weights(table[None]))
    columns = {name: values[name].to_numpy() for name in study.inputs}
    fifths = {
        name: np.quantile(column[~np.isnan(column)], [0.2, 0.4, 0.6, 0.8])
        for name, column in columns.items()
        if not np.isnan(column).all()
    }
    factors, site = (
        factors_of(study, fifths),
        np.zeros(len(values), int) if sites is None else sites,
    )

    def by_site(index: Floats) -> tuple[Floats, Floats]:
        terms = exits.against(own, index)
        return terms, np.array([np.bincount(site, each) for each in terms])

    for _ in range(MOST_FACTORS):
        terms, at_sites = by_site(index_of(factors, values))
        terms[1] *= np.exp(censoring.log_ratios(*at_sites))[site]
        totals = {name: factor.totals(columns[name], terms) for name, factor in factors.items()}
        if (better := with_clearest(factors, totals)) is None:
            break
        factors = better
    index = index_of(factors, values)
    if censoring.differs(censoring.surprise(*(at_sites := by_site(index)[1])), len(factors) + 1):
        index += censoring.log_ratios(*at_sites)[site]
    here = exits.against(table).sum(1)
    both = np.array([here, table[:-1, 0].sum() - here]).T
    if not index.any() and not censoring.differs(censoring.surprise(*both), len(factors) + 1):
        return exits.weighted(censoring.weights(table[None]))
    strata = censoring.stratum(index)
    return exits.weighted(stratum_weights(exits.stratified(strata)), strata)
