"""Sizes a regression's groups of patients before any sum describes them.

Rare levels are merged. A covariate that only a few patients stand out in, or keep from repeating
another, is left out. The product of two columns that a few patients share is never sent: it is
worked out from the counts, which moves a standard error slightly and no coefficient.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from pydantic import Field

from hepafed_shared.analyses.regression.design import Covariate, Design, Factor, Numeric
from hepafed_shared.analyses.regression.distributions import knots_of
from hepafed_shared.analyses.regression.sample import (
    Sample,
    family_of,
    jittered,
    values_of,
    variables_of,
)
from hepafed_shared.arrays import Bools, Floats, Ints
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.disclosure.sizing import merged_levels, symmetric
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.query import Query, RandomSource
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.stats.estimate import Absent
from hepafed_shared.stats.newton import CONSTANT
from hepafed_shared.stats.quantiles import Histogram
from hepafed_shared.study.columns import Category, token
from hepafed_shared.study.regressions import Regression
from hepafed_shared.study.schema import Study
from hepafed_shared.study.settings import FEWEST_SITES

QUERIES = 2
TOO_FEW = Absent("withheld: it would rest on too few patients or events")
_SPREAD = 0.15
"""Of the counts' jitter. It takes 4 patients for 5 about once in a thousand times."""
_MOST_CELLS = 600


class Headcount(Query):
    """The cells of `Heads`, in its order."""

    sample: Sample
    variables: tuple[str, ...]
    spread: float = Field(ge=0, le=1)
    """Of the jitter in all but the first two."""

    def size(self, study: Study) -> int:
        self.sample.model_copy(update={"complete": self.variables}).check(study)
        return 9 + 2 * len(self.variables)

    def sensitivity(self, study: Study) -> float:
        return np.inf

    def answer(self, rows: Rows, source: RandomSource) -> Floats:
        own, group = self.sample.of(rows), self.sample.in_group(rows)
        lacks = np.isnan([values_of(rows)[name] for name in self.variables])
        event = np.zeros(len(group), bool)
        event[own.chosen] = own.response == 1
        parts = [rows.mask(cohort) for cohort in ("training", "internal", "external")]
        parts = [mask[rows.mask("eligible")] for mask in (*parts, ~rows.mask("modelled"))]
        inside = np.array([event, lacks.any(axis=0), *parts, *lacks]) & own.chosen
        known = self.sample.model_copy(update={"complete": ()}).of(rows).chosen
        outside = np.array([known, *~lacks]) & group & ~own.chosen
        if family_of(rows.study, self.sample.response) == "linear":
            inside[0] = False
        weights = jittered(source.random, len(group), self.spread)
        return np.concatenate(
            [[group.sum(), own.chosen.sum()], inside @ weights, outside @ weights]
        )


@dataclass(frozen=True)
class Heads:
    """Confidential counts of a sample."""

    eligible: float
    """In its risk group, whether or not they are in the sample."""
    patients: float
    events: float
    incomplete: float
    cohorts: Floats
    lacking: dict[str, float]
    others: Floats
    """The patients outside the sample who have its response, and then each of its variables."""


def count_heads(
    plan: Plan, release: str, sample: Sample, variables: tuple[str, ...]
) -> Program[Heads]:
    # Less the training sites' counts, exact ones could be a held-out site's own.
    spread = _SPREAD * (0 < len(plan.roles.held_out) < FEWEST_SITES)
    total = yield from plan.ask(
        release, Headcount(sample=sample, variables=variables, spread=spread)
    )
    first, cohorts, lacking, others = np.split(total.values, [4, 8, 8 + len(variables)])
    eligible, patients, events, incomplete = first.tolist()
    by_name = dict(zip(variables, lacking.tolist(), strict=True))
    return Heads(eligible, patients, events, incomplete, cohorts, by_name, others)


class CellCounts(Query):
    """Jittered counts of each block's cells, and then of the response's 0 and 1. With `crossed`,
    the upper triangle of the counts of each pair of those."""

    sample: Sample
    design: Design
    crossed: bool

    def size(self, study: Study) -> int:
        self.sample.check(study, self.design)
        if (cells := 2 + sum(block.cells for block in self.design.blocks)) > _MOST_CELLS:
            raise ValueError("too many levels")
        return cells * (cells + 1) // 2 if self.crossed else cells

    def sensitivity(self, study: Study) -> float:
        return np.inf

    def answer(self, rows: Rows, source: RandomSource) -> Floats:
        own = self.sample.of(rows)
        parts = [b.cell(own.values)[:, None] == range(b.cells) for b in self.design.blocks]
        binary = family_of(rows.study, self.sample.response) != "linear"
        table = np.hstack([*parts, (own.response[:, None] == (0, 1)) & binary]).astype(float)
        weights = jittered(source.random, len(table), _SPREAD)
        if not self.crossed:
            return np.asarray(weights @ table)
        return np.asarray(((table.T * weights) @ table)[np.triu_indices(table.shape[1])])


@dataclass(frozen=True)
class Sized:
    design: Design
    left_out: dict[tuple[str, ...], Absent]
    """The covariates and interactions that are not in the design."""
    lone: Bools
    """The pairs of columns whose product is not to be sent."""
    few_events: dict[tuple[str, ...], set[int]]
    """Each block's cells that have a few events, or in a logistic model a few without."""
    few_spared: set[tuple[str, ...]]
    """The blocks with a cell in which all but a few patients had the event."""
    time_terms: Ints
    """For each column, how many terms of a Cox model's baseline it may be multiplied by: one, and
    one more for each `min_cell` events. More would tell when a few of its patients left."""
    shared: Floats
    """For each pair of columns, the patients whom both rest on."""
    patients: float

    def restored(self, products: Floats) -> Floats:
        """Fills in the lone products, in sums of products whose first column is all ones.

        The rarer column's total is shared out as its patients are.
        """
        first = len(products) - len(self.lone)
        totals, own = products[0, first:], np.maximum(np.diag(self.shared), 1)
        indicator = np.array([self.design.blocks[block].indicators for block in self.design.owners])
        means = np.where(indicator, 1, totals * self.patients / (own * products[0, 0]))
        guesses = (totals / own)[:, None] * self.shared * means
        guesses = np.triu(np.where(own[:, None] <= own, guesses, guesses.T))
        found = products.copy()
        found[first:, first:][self.lone] = (guesses + guesses.T)[self.lone]
        return found


def size(
    plan: Plan, release: str, sample: Sample, model: Regression, numbers: Mapping[str, Histogram]
) -> Program[Sized]:
    study = plan.study
    whole = [declared(study, model, name, numbers) for name in model.covariates]
    design = Design(covariates=tuple(whole))
    total = yield from plan.ask(release, CellCounts(sample=sample, design=design, crossed=False))
    parts = np.split(total.values, np.cumsum([block.cells for block in design.blocks]))
    kept, left_out = [], dict[tuple[str, ...], Absent]()
    for covariate, counts in zip(whole, parts, strict=False):
        found = _merged(Gate.of(study), covariate, _whole(counts), numbers)
        if isinstance(found, Absent):
            left_out[(covariate.variable,)] = found
        else:
            kept.append(found)
    names = {own.variable for own in kept}
    left_out |= {pair: TOO_FEW for pair in model.interactions if set(pair) - names}
    pairs = tuple(pair for pair in model.interactions if pair not in left_out)
    design = Design(covariates=tuple(kept), interactions=pairs)
    total = yield from plan.ask(release, CellCounts(sample=sample, design=design, crossed=True))
    crossed = _CrossTables(Gate.of(study), design, symmetric(total.values))
    return crossed.sized(left_out, family_of(study, sample.response) == "cox")


def _whole(counts: Floats) -> Floats:
    """Jittered counts as whole ones, rounded down, so that a few are not taken for enough."""
    return np.where(counts > 0.01, np.maximum(np.floor(counts), 1), 0)


def declared(
    study: Study, model: Regression, name: str, numbers: Mapping[str, Histogram]
) -> Covariate:
    if isinstance(variable := variables_of(study)[name], Category):
        levels, wanted = tuple(range(len(variable.levels))), model.reference.get(name)
        reference = 0 if wanted is None else [*map(token, variable.levels)].index(token(wanted))
        return Factor(variable=name, codes=levels, leads=levels, reference=reference)
    knots = model.splines.get(name, ())
    if isinstance(knots, int):
        knots = knots_of(numbers[name], knots, study.privacy.min_cell)
    return Numeric.of(name, numbers[name], knots)


def _merged(
    gate: Gate, covariate: Covariate, cells: Floats, numbers: Mapping[str, Histogram]
) -> Covariate | Absent:
    counts, fills = cells[:-1], gate.small(cells[-1])
    if not counts.any():
        return Absent.because("no patient has a value")
    if isinstance(covariate, Numeric):
        if gate.small(counts[1]):
            return TOO_FEW
        median = float(numbers[covariate.variable].quantiles(np.array([0.5]))[0])
        return covariate.model_copy(update={"fill": median if fills else None})
    into = merged_levels(gate, counts)
    groups = sorted(set(into.tolist()), key=lambda group: -counts[into == group].sum())
    if len(groups) < 2:
        return TOO_FEW if gate.small(*counts) else CONSTANT
    leads = tuple(int(np.where(into == group, counts, -1).argmax()) for group in groups)
    codes = tuple(map(groups.index, into.tolist()))
    return Factor(
        variable=covariate.variable,
        codes=codes,
        leads=leads,
        reference=codes[covariate.reference],
        fill=leads[0] if fills else None,
    )


class _CrossTables:
    def __init__(self, gate: Gate, design: Design, counts: Floats) -> None:
        self.gate, self.design, self.blocks, self.counts = gate, design, design.blocks, counts
        self.starts = np.cumsum([0, *(block.cells for block in self.blocks), 2])

    def table(self, first: int, second: int) -> Floats:
        """Of two blocks' cells. The response follows the last block."""
        rows, columns = (slice(*self.starts[at : at + 2]) for at in (first, second))
        return self.counts[rows, columns]

    def small(self, counts: Floats) -> Bools:
        return (_whole(counts) > 0) & (_whole(counts) < self.gate.min_cell)

    def sized(self, left_out: dict[tuple[str, ...], Absent], cox: bool) -> Sized:
        names = [block.variables for block in self.blocks]
        few = [
            np.asarray(self.small(self.table(at, len(names))[:-1, int(cox) :]).any(axis=1))
            for at in range(len(names))
        ]
        kept: list[int] = []
        for at, own in enumerate(names):
            # A number's gradient and curvature would add up to its values in the few events.
            thin = bool(not self.blocks[at].indicators and few[at][1:].any())
            if len(own) > 1:
                parents = [names.index((name,)) for name in own]
                thin |= bool(
                    bool(set(parents) - set(kept))
                    or self.small(self.table(*parents)[:-1, :-1]).any()
                )
            if thin or any(self._twins(earlier, at) for earlier in kept):
                left_out = left_out | {own: TOO_FEW}
            else:
                kept.append(at)
        design = Design(
            covariates=tuple(self.blocks[at].parts[0] for at in kept if len(names[at]) == 1),
            interactions=tuple((names[at][0], names[at][1]) for at in kept if len(names[at]) > 1),
        )
        owners = design.owners
        lone = np.zeros((len(owners), len(owners)), bool)
        for (i, first), (j, second) in combinations(enumerate(kept), 2):
            cells = np.ix_(self.blocks[first].cell_of_column, self.blocks[second].cell_of_column)
            lone[np.ix_(owners == i, owners == j)] = self._lone(first, second)[cells]
        places = np.array(
            [self.starts[at] + cell for at in kept for cell in self.blocks[at].cell_of_column], int
        )
        return Sized(
            design,
            left_out,
            lone | lone.T,
            {names[at]: set(np.flatnonzero(few[at]).tolist()) for at in kept},
            {names[at] for at in kept if self.small(self.table(at, len(names))[:-1, 0]).any()},
            np.concatenate([np.zeros(0, int), *map(self._time_terms, kept)]),
            self.counts[np.ix_(places, places)],
            float(self.table(0, 0).sum()),
        )

    def _time_terms(self, at: int) -> Ints:
        table = self.table(at, len(self.blocks))
        events = np.where(table.any(axis=1), _whole(table[:, 1]), table.sum())
        fewest = np.minimum(events[self.blocks[at].cell_of_column], events[0])
        return np.asarray(1 + fewest // self.gate.min_cell, int)

    def _twins(self, first: int, second: int) -> bool:
        """Whether a level of one block is a level of the other, but for a few patients."""
        if not (self.blocks[first].indicators and self.blocks[second].indicators):
            return False
        table = self.table(first, second)[:-1, :-1]
        apart = table.sum(axis=1, keepdims=True) + table.sum(axis=0) - 2 * table
        held = np.outer(table.any(axis=1), table.any(axis=0))
        return bool((held & (self.small(apart) | self.small(table.sum() - apart))).any())

    def _lone(self, first: int, second: int) -> Bools:
        table = self.table(first, second)
        # An imputed patient adds a little to every cell that they might be in.
        known, possible = table[:-1, :-1], table[:-1, -1:] + table[-1:, :-1] + table[-1, -1]
        held = [known.any(axis=1), known.any(axis=0)]
        if min(held[0].sum(), held[1].sum()) < 2:
            return np.zeros(known.shape, bool)  # One of the two is a number that divides no one.
        small = self.small(known) | self.small(known + possible)
        # A row's total less its other cells gives a lone one, unless the usual patients hide it.
        bare = _whole(known) < self.gate.min_cell
        rows = small.any(axis=1, keepdims=True) & bare[:, :1]
        return np.asarray(small | rows | (small.any(axis=0) & bare[0]) | small[0, 0])
