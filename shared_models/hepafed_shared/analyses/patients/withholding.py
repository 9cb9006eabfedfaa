"""Which counts of a characteristic's levels and missing values the two tables may print.

Levels that are rare among all patients are merged first. Each table then withholds cells until no
small count follows from its totals, taking the other table to give each line's total.
"""

from dataclasses import dataclass

import numpy as np

from hepafed_shared.analyses.patients.census import Census
from hepafed_shared.analyses.patients.levels import among, variable_of
from hepafed_shared.analyses.patients.lines import Lines
from hepafed_shared.analyses.patients.sizes import PARTS
from hepafed_shared.arrays import Bools, Floats
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.disclosure.suppression import suppressed
from hepafed_shared.study.clinical.catalogue import SCORES, score_variables
from hepafed_shared.study.columns import Category, token
from hepafed_shared.study.schema import Study


@dataclass(frozen=True)
class Printable:
    """Each array has a row for each part of Table 1, and then for each column of Table 2."""

    levels: dict[tuple[int, ...], Floats]
    """By the recorded levels that are counted together. NaN is withheld."""
    missing: Floats


def printable(study: Study, census: Census, name: str) -> Printable:
    gate, (counts, unseen, shared) = Gate.of(study), _counts(study, census, name)
    secret, secret_total = _secret_missing(study, census, name)
    lines = Lines.safe_for(shared, gate, hide_missing=secret_total)
    table = lines.sums(counts).T
    apart = np.array([line == (0,) for line in lines.levels])
    # A number's recorded count is not printed, nor the first of two levels. Nor are most scores'
    # missing counts: they differ by a few patients from each other's and from their ingredients'.
    unprinted = np.array([counts.shape[1] <= 3 and max(line) == 1 for line in lines.levels])
    unprinted |= apart & (name in SCORES)
    hidden = unseen[:, None] | unprinted
    for rows, totals_known in _tables(census, name):
        # Where no line's total is known, it is as if the table had one more row, never printed.
        more = [(0, int(not totals_known)), (0, 0)]
        hidden[rows] = suppressed(
            gate,
            np.pad(table[rows], more, constant_values=gate.min_cell),
            np.pad(hidden[rows], more, constant_values=True),
            np.pad(secret[rows, None] & apart, more),
        )[: rows.sum()]

    # A line that holds a few missing values is its level's own count in the columns that have none.
    complete = (counts[:, 0] == 0) & ~unseen & (lines.missing_apart or gate.small(shared[0, 0]))
    missing = np.where(complete, 0.0, np.nan)
    levels = {}
    for line, cells in zip(lines.levels, np.where(hidden, np.nan, table).T, strict=True):
        if line == (0,):
            missing = np.where(complete, 0.0, cells)
        elif lines.informative:
            levels[line[0 in line :]] = np.where(complete | (0 not in line), cells, np.nan)
    if name == "baveno_vii":
        risky, first = _baveno_discloses(study, census), np.arange(len(table)) < PARTS
        # One withheld column would follow from the other table's total.
        lost = (
            risky
            if unseen[PARTS:].all()
            else np.where(first, risky[first].any(), risky[~first].any())
        )
        levels = {line: np.where(lost, np.nan, cells) for line, cells in levels.items()}
    return Printable(levels, missing)


def _counts(study: Study, census: Census, name: str) -> tuple[Floats, Bools, Floats]:
    """Each row's counts, the rows that are not printed, and the totals that the tables share."""
    parts, columns = census.parts(name), census.columns(name)
    unseen = np.isnan(np.r_[parts, columns]).any(axis=1)
    shared = np.nansum(parts, axis=0)[None]
    if not unseen[-1]:
        # What Table 2's total leaves for the cohorts that are withheld counts as one hidden row.
        if (lacking := np.flatnonzero(unseen)).size:
            parts[lacking[0]] = census.total("eligible", name) - shared[0]
        of_parts = census.strata.blocks()[0]
        blocks = [np.nansum(parts[of_parts == block], axis=0) for block in np.unique(of_parts)]
        shared = np.vstack([census.differences(name), *blocks])
    unseen[len(parts) - 1] = True
    if study.comparison:
        unseen[len(parts) + 2 :: 3] = True  # The patients of no known arm.
    levels = slice(2 if among(study, name) else None)
    return np.nan_to_num(np.r_[parts, columns])[:, levels], unseen, shared[:, levels]


def _tables(census: Census, name: str) -> list[tuple[Bools, bool]]:
    """The rows that are protected together, and whether their lines' totals can be known."""
    (of_parts, of_arms), columns = census.strata.blocks(), census.columns(name)
    first = np.arange(len(of_parts) + len(columns)) < len(of_parts)
    if np.isnan(columns).any():
        return [(first, False)]
    block = np.r_[of_parts, np.resize(of_arms, len(columns))]
    tables = (side & (block == own) for own in np.unique(block) for side in (first, ~first))
    return [(rows, True) for rows in tables if rows.any()]


def _secret_missing(study: Study, census: Census, name: str) -> tuple[Bools, bool]:
    """The rows, and whether the totals, in which Child-Pugh's missing count would turn this
    variable's into a small one: those who lack another ingredient, or those who lack two."""
    rows = len(census.rows(name))
    named = (getattr(study.scores, need) for need in SCORES["child_pugh"].needs)
    ingredients = [getattr(own, "variable", own) for own in named]
    if "child_pugh_class" not in score_variables(study) or name not in ingredients:
        return np.zeros(rows, bool), False

    def missing(of: str) -> Floats:
        return np.vstack([census.rows(of), census.total("eligible", of)])[:, 0]

    score, each = missing("child_pugh_class"), np.array([missing(own) for own in ingredients])
    first = (each > 0).argmax(axis=0) == ingredients.index(name)
    gaps = zip(score - missing(name), (each.sum(axis=0) - score) * first, strict=True)
    secret = np.array([Gate.of(study).small(*own) for own in gaps]) & (missing(name) > 0)
    return secret[:-1], bool(secret[-1])


def _baveno_discloses(study: Study, census: Census) -> Bools:
    """High risk less class C is the class B patients with active bleeding, who may be few."""
    sign = study.scores.active_bleeding
    assert sign
    variable = variable_of(study, sign.variable)
    assert isinstance(variable, Category)
    flags, classes, bleeding = (
        census.rows(name) for name in ("baveno_vii", "child_pugh_class", sign.variable)
    )
    present = [1 + i for i, v in enumerate(variable.levels) if token(v) in map(token, sign.present)]
    between = flags[:, 2] - classes[:, 3]
    rests = classes[:, 2] - between, bleeding[:, present].sum(axis=1) - between
    return np.array([Gate.of(study).small(*row) for row in zip(between, *rests, strict=True)])
