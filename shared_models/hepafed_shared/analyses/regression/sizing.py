"""Sizes a regression's groups of patients before any sum describes them.

Rare levels are merged. A covariate that only a few patients stand out in, or keep from repeating
another, is left out. The product of two columns that a few patients share is never sent: it is
worked out from the counts, which moves a standard error slightly and no coefficient. A spline's
products with a level are blurred where a few of the level's patients lie in one of its tails.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations, permutations

import numpy as np

from hepafed_shared.analyses.regression.design import Covariate, Design, Factor, Numeric
from hepafed_shared.analyses.regression.distributions import knots_of
from hepafed_shared.analyses.regression.heads import SPREAD, rounded_down
from hepafed_shared.analyses.regression.sample import (
    Sample,
    family_of,
    hiding,
    jittered,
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

QUERIES = 2
TOO_FEW = Absent("withheld: it would rest on too few patients or events")
_MOST_CELLS = 600


class CellCounts(Query):
    """Jittered counts of each block's cells, of the response's 0 and 1, of those who leave early
    and of the splines' tails. They are given for everyone, for the events and for those who leave
    early. With `crossed`, the upper triangle of the counts of each pair of them."""

    sample: Sample
    design: Design
    crossed: bool
    early: float | None = None
    """In Cox regression, whoever is censored after this time was at risk of every event."""

    def size(self, study: Study) -> int:
        self.sample.check(study, self.design)
        cells = 3 + sum(block.cells for block in self.design.blocks) + len(self.design.tails)
        if cells > _MOST_CELLS:
            raise ValueError("too many levels")
        return cells * (cells + 1) // 2 if self.crossed else 3 * cells

    def sensitivity(self, study: Study) -> float:
        return np.inf

    def answer(self, rows: Rows, source: RandomSource) -> Floats:
        own = self.sample.of(rows)
        parts = [b.cell(own.values)[:, None] == range(b.cells) for b in self.design.blocks]
        binary = family_of(rows.study, self.sample.response) != "linear"
        classes = (own.response[:, None] == (0, 1)) & binary
        early = self.early is not None and (classes[:, 1] | (own.time <= self.early))
        early = np.broadcast_to(early, len(classes))
        table = 1.0 * np.column_stack([*parts, classes, early, self.design.in_tails(own.values)])
        weights = jittered(source.random, len(table), SPREAD)
        if not self.crossed:
            return np.ravel([weights, weights * classes[:, 1], weights * early] @ table)
        return np.asarray(((table.T * weights) @ table)[np.triu_indices(table.shape[1])])


@dataclass(frozen=True)
class Sized:
    design: Design
    left_out: dict[tuple[str, ...], Absent]
    """The covariates and interactions that are not in the design."""
    lone: Bools
    """The pairs of columns whose product is not to be sent."""
    blurred: Bools
    """The pairs of columns whose product is to be sent with noise."""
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

    def steadied(self, products: Floats) -> Floats:
        """Drops the blurred products along any direction of a spline that is so flat that their
        noise would swamp it, as where a tail all but separates the outcome."""
        first, owners = len(products) - len(self.lone), self.design.owners
        noise, found = hiding(self.patients) * products[0, 0] / self.patients**0.5, products.copy()
        for at in (at for at, own in enumerate(self.design.blocks) if not own.indicators):
            own = np.r_[:first, first + np.flatnonzero(owners == at)]
            others = first + np.flatnonzero(self.blurred[owners == at][1:].any(axis=0))
            sizes, axes = np.linalg.eigh(found[np.ix_(own, own)])
            clear = np.outer(sizes, np.diag(found)[others]) > (5 * noise) ** 2
            kept = axes @ (axes.T @ found[np.ix_(own, others)] * clear)
            found[np.ix_(own, others)], found[np.ix_(others, own)] = kept, kept.T
        return found


def size(
    plan: Plan,
    release: str,
    sample: Sample,
    model: Regression,
    numbers: Mapping[str, Histogram],
    early: float | None,
) -> Program[Sized]:
    """`early` is as in `CellCounts`, for a Cox model whose risk sets span the sites."""
    study, gate = plan.study, Gate.of(plan.study)
    whole = [declared(study, model, name, numbers) for name in model.covariates]
    design = Design(covariates=tuple(whole))
    query = CellCounts(sample=sample, design=design, crossed=False, early=early)
    table = rounded_down((yield from plan.ask(release, query)).values).reshape(3, -1).T
    *parts, _, tails = np.split(table, np.cumsum([*(block.cells for block in design.blocks), 3]))
    for (name, *_), (patients, events, _) in zip(design.tails, tails, strict=True):
        if gate.small(patients, events * (early is not None)):
            whole[model.covariates.index(name)] = Numeric.of(name, numbers[name])
    sized_by = [0] if _varied(whole) else [0, 2]
    kept, left_out = [], dict[tuple[str, ...], Absent]()
    for covariate, counts in zip(whole, parts, strict=True):
        found = _merged(gate, covariate, counts[:, sized_by], numbers)
        if isinstance(found, Absent):
            left_out[(covariate.variable,)] = found
        else:
            kept.append(found)
    names = {own.variable for own in kept}
    left_out |= {pair: TOO_FEW for pair in model.interactions if set(pair) - names}
    pairs = tuple(pair for pair in model.interactions if pair not in left_out)
    design = Design(covariates=tuple(kept), interactions=pairs)
    query = CellCounts(sample=sample, design=design, crossed=True, early=early)
    crossed = _CrossTables(gate, design, symmetric((yield from plan.ask(release, query)).values))
    return crossed.sized(left_out, family_of(study, sample.response) == "cox")


def _varied(covariates: Iterable[Covariate]) -> bool:
    """Whether a number gives each patient a risk of their own. If none does, all of a level's
    patients who stay to the end add the same to a Cox model's sums, which then time the others."""
    return any(isinstance(own, Numeric) and own.usual is None for own in covariates)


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
    """`cells` has a column of patients, and may have one of a part of them."""
    counts, fills = cells[:-1, 0], gate.small(cells[-1, 0])
    if not counts.any():
        return Absent.because("no patient has a value")
    if isinstance(covariate, Numeric):
        if gate.small(*cells[1]):
            return TOO_FEW
        median = float(numbers[covariate.variable].quantiles(np.array([0.5]))[0])
        return covariate.model_copy(update={"fill": median if fills else None})
    into = merged_levels(gate, cells[:-1])
    groups = sorted(set(into.tolist()), key=lambda group: -counts[into == group].sum())
    if len(groups) < 2:
        return TOO_FEW if gate.small(*cells[:-1].flat) else CONSTANT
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
        self.starts = np.cumsum([0, *(block.cells for block in self.blocks), 2, 1])

    def table(self, first: int, second: int) -> Floats:
        """Of two blocks' cells. The response follows the last block, and then the early leavers."""
        rows, columns = (slice(*self.starts[at : at + 2]) for at in (first, second))
        return self.counts[rows, columns]

    def small(self, counts: Floats) -> Bools:
        return (rounded_down(counts) > 0) & (rounded_down(counts) < self.gate.min_cell)

    def sized(self, left_out: dict[tuple[str, ...], Absent], cox: bool) -> Sized:
        names = [block.variables for block in self.blocks]
        few = [
            np.asarray(self.small(self.table(at, len(names))[:-1, int(cox) :]).any(axis=1))
            for at in range(len(names))
        ]
        kept: list[int] = []
        varied = _varied(self.design.covariates)
        for at, own in enumerate(names):
            # A number's gradient and curvature would add up to its values in the few events.
            thin = bool(not self.blocks[at].indicators and few[at][1:].any())
            thin |= not varied and bool(self.small(self.table(at, len(names) + 1)[1:-1]).any())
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
        blurred = np.zeros_like(lone)
        for (i, first), (j, second) in permutations(enumerate(kept), 2):
            curved = np.flatnonzero(owners == i)[1:]
            blurred[np.ix_(curved, owners == j)] = self._few_in_a_tail(first, second)
        places = np.array(
            [self.starts[at] + cell for at in kept for cell in self.blocks[at].cell_of_column], int
        )
        return Sized(
            design,
            left_out,
            lone | lone.T,
            blurred | blurred.T,
            {names[at]: set(np.flatnonzero(few[at]).tolist()) for at in kept},
            {names[at] for at in kept if self.small(self.table(at, len(names))[:-1, 0]).any()},
            np.concatenate([np.zeros(0, int), *map(self._time_terms, kept)]),
            self.counts[np.ix_(places, places)],
            float(self.table(0, 0).sum()),
        )

    def _tails(self, at: int) -> Ints:
        own = [(name,) == self.blocks[at].variables for name, *_ in self.design.tails]
        return np.asarray(self.starts[-1] + np.flatnonzero(own))

    def _few_in_a_tail(self, spline: int, other: int) -> Bools:
        """For each of the other block's columns, whether a few of its patients are in a tail."""
        tails, block = self.counts[self._tails(spline)], self.blocks[other]
        cells = tails[:, self.starts[other] : self.starts[other + 1] - 1]
        few = self.small(cells)
        # A tail's total less its other cells gives the few, unless the usual patients hide them.
        few |= few.any(axis=1, keepdims=True) & (rounded_down(cells[:, :1]) < self.gate.min_cell)
        curved = (np.arange(block.width) > 0) & self.small(tails[:, self._tails(other)]).any()
        return np.asarray(few[:, block.cell_of_column].any(axis=0) | curved)

    def _time_terms(self, at: int) -> Ints:
        table, early = (self.table(at, len(self.blocks) + more) for more in range(2))
        # A cell without events has none to be timed, and is sized by the censored.
        events = rounded_down(np.where(table[:, 1] > 0, table[:, 1], early[:, 0]))
        events = np.where(table.any(axis=1), events, table.sum())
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
        bare = rounded_down(known) < self.gate.min_cell
        rows = small.any(axis=1, keepdims=True) & bare[:, :1]
        return np.asarray(small | rows | (small.any(axis=0) & bare[0]) | small[0, 0])
