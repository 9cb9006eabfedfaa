"""A training step keeps to its sensitivity with sampling, dropout, augmentation and local epochs.

Their draws go by a patient's place. So the added patient comes last, and both sites get the same
draw for the same place. With local epochs the bound is on each step, given the same noised steps
before it.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from hepafed_shared.models.neural.update import Update
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.protocol.query import RandomSource
from hepafed_shared.protocol.rows import Rows
from tests.support.awkward import awkward_study, awkward_table
from tests.support.clinical import sites_of
from tests.support.graphs import TINY
from tests.support.terms import recorded

MODELS = {
    "ai-avb": {"kind": "ai-avb", "widths": [4, 4, 8], "head": 8, "dropout": 0.4},
    "graph": {"kind": "graph", "nodes": ["a", "b", "c"], "dropout": 0.4, **TINY},
}
_ROOM = 32


class DrawsByPlace:
    """A generator whose n-th call gives the same value at an index, whatever the shape."""

    def __init__(self, seed):
        self.seed, self.calls, self.bit_generator = seed, 0, self

    def _drawn(self, size, draw):
        self.calls += 1
        shape = np.atleast_1d(size)
        values = draw(np.random.default_rng([self.seed, self.calls]), np.maximum(shape, _ROOM))
        return values[tuple(map(slice, shape))].copy()

    def random(self, size):
        return self._drawn(size, lambda random, shape: random.random(shape))

    def normal(self, mean, sd, size):
        return self._drawn(size, lambda random, shape: random.normal(mean, sd, shape))

    def uniform(self, low, high, size):
        return self._drawn(size, lambda random, shape: random.uniform(low, high, shape))

    def random_raw(self, size):
        return self._drawn(size, lambda random, shape: random.bit_generator.random_raw(shape))


@cache
def last_update(kind, local_epochs):
    training = {"rounds": 2, "start": "scratch", "sampling_rate": 0.5, "augmentation": 0.7}
    study = awkward_study(
        model=MODELS[kind],
        training=training | {"local_epochs": local_epochs},
        privacy={"epsilon": 30.0, "noise": "per-site"},
        validation={"held_out": []},
        comparison=None,
    )
    sites = sites_of(study, awkward_table(size=300, sites=3))
    plan, seen = recorded(study, sites)
    query = [ask.query for ask, _ in seen if isinstance(ask.query, Update)][-1]
    return plan.study, query, Rows(plan.study, Patients.pooled([*sites.values()])).of(query.cohort)


def steps_of(query, rows, seed, shown=None):
    """What each step would add noise to. A site goes on from `shown`, where that is given."""
    steps = []

    def noised(values):
        steps.append(values.copy())
        return shown[len(steps) - 1] if shown else values

    answer = query.answer(rows, RandomSource(DrawsByPlace(seed), noised))
    return steps or [answer]


@pytest.mark.parametrize(("kind", "local_epochs"), [("ai-avb", 0), ("ai-avb", 2), ("graph", 0)])
def test_one_patient_moves_a_random_step_by_at_most_its_sensitivity(kind, local_epochs):
    study, query, patients = last_update(kind, local_epochs)
    moves = []
    for seed in range(12):
        random = np.random.default_rng(seed)
        more = patients.take(
            np.sort(random.choice(len(patients), random.choice([1, 9, 25]), False))
        )
        values = more.values.copy()
        for name, variable in study.inputs.items():
            ends = variable.range if variable.type == "number" else (0, len(variable.levels) - 1)
            values.loc[len(more) - 1, name] = random.choice(ends)
        more = replace(more, values=values)
        before = steps_of(query, Rows(study, more.take(np.arange(len(more) - 1))), seed)
        after = steps_of(query, Rows(study, more), seed, before)
        assert len(before) == max(1, 2 * local_epochs)
        moves += [np.linalg.norm(b - a) for a, b in zip(before, after, strict=True)]
    shares = np.array(moves) / query.sensitivity(study)
    assert 0.5 < shares.max() <= 1 + 1e-6
    assert shares.min() < 1e-4, "a patient who is not sampled moves nothing"
