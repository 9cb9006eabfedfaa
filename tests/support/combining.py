"""Searches a table of words by patients for combinations that leave only a few patients."""

from collections import Counter, defaultdict
from itertools import combinations

import numpy as np
from scipy.linalg import orth


def cancelling(table, least):
    """The pairs of rows that are each other's opposite for many patients, but not for all."""
    pairs = Counter()
    for terms in table.T:
        rows = np.flatnonzero(terms)
        rows = rows[np.argsort(np.abs(terms[rows]))]
        for at in np.flatnonzero(np.isclose(terms[rows[:-1]], -terms[rows[1:]], 1e-9, 0)):
            pairs[tuple(sorted(rows[at : at + 2].tolist()))] += 1
    return [
        pair
        for pair, patients in pairs.items()
        if patients >= least and not np.allclose(table[pair[0]], -table[pair[1]])
    ]


def near_totals(table, rows, least):
    """Pairs of rows that are one value on two scales, over patients who differ by a few."""
    for one, other in combinations(rows, 2):
        first, second = table[[one, other]] != 0
        if 0 < (first != second).sum() < least <= (first & second).sum():
            shared = table[np.ix_([one, other], first & second)]
            if shared.std(axis=1).min() > 1e-6 and abs(np.corrcoef(shared)[0, 1]) > 1 - 1e-9:
                yield one, other, 1.0 * (first != second)


def isolated(words, table, counts, least):
    """Yields an ask's exact words on one group, and a patient whom a combination of them isolates.
    It leaves out groups that have nearly as many words as patients."""
    groups = defaultdict(list)
    for row, word in enumerate(words):
        if not (word.traced or word.noise):
            groups[word.ask, (table[row] != 0).tobytes()].append(row)
    for rows in groups.values():
        patients = np.count_nonzero(table[rows[0]])
        if patients >= least and 1 < len(rows) <= patients / 2 and not counts[rows].all():
            leverage = (orth(table[rows].T, 1e-9) ** 2).sum(axis=1)
            if leverage.max() > 1 - 1e-9:
                yield rows, np.eye(len(leverage))[leverage.argmax()]


def near_pairs(table, counts, least):
    """Pairs of rows, not both counts, of which one is a multiple of the other in all but a few
    columns. Yields their positions, the factor, and what is left of the first.

    Such rows agree on two of their first `least + 1` patients, so only rows that share two
    patients, and the ratio of their terms, are compared.
    """
    buckets = defaultdict(list)
    for row, terms in enumerate(table):
        for i, j in combinations(np.flatnonzero(terms)[: least + 1], 2):
            buckets[i, j, float(f"{terms[i] / terms[j]:.5g}")].append(row)
    seen = defaultdict(set)
    for (anchor, _, _), rows in buckets.items():
        for row in (row for row in rows if not counts[row]):
            others = [other for other in rows if other != row and other not in seen[row]]
            if not others:
                continue
            factors = table[row, anchor] / table[others, anchor]
            rests = table[row] - factors[:, None] * table[others]
            rests[np.abs(rests) <= 1e-6 * np.abs(table[row])] = 0
            differing = np.count_nonzero(rests, axis=1)
            agreeing = ((rests == 0) & (table[row] != 0)).sum(axis=1)
            # A coordinator knows any other factor than 1 only if it holds for a whole group.
            known = np.isclose(np.abs(factors), 1, 1e-6) | (agreeing >= least)
            clear = np.abs(rests).max(axis=1) > 1e-3 * np.abs(table[row]).max()
            for k in np.flatnonzero((differing < least) & known & clear):
                seen[row].add(others[k])
                yield row, others[k], factors[k], rests[k]
