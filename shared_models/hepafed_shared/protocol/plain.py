"""Runs a program on rows that are all at hand, with no masks, noise or ledger.

This is the pooled reference. It is never the path of a site's answer.
"""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from hepafed_shared.protocol.program import Ask, Program, drive
from hepafed_shared.protocol.query import RandomSource, Sum
from hepafed_shared.protocol.rows import Rows

T = TypeVar("T")


def run_plain(program: Program[T], sites: Mapping[str, Rows], seed: int = 0) -> T:
    source = RandomSource(np.random.default_rng(seed), lambda values: values)

    def total(ask: Ask) -> Sum:
        answers = [ask.query.answer(sites[site], source) for site in ask.sites]
        return Sum(np.sum(answers, 0, np.float64), ask.sites)

    return drive(program, lambda asks: list(map(total, asks)))
