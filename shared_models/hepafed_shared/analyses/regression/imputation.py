"""Fits the models that missing covariates are drawn from: one chain for each imputation.

Each of a regression's columns counts as a variable of its own, so a spline's terms and the products
of an interaction are imputed too, and keep their association with the outcome.
"""

from collections.abc import Mapping

import numpy as np
from pydantic import Field

from hepafed_shared.analyses.regression.rows import Imputations, Problem
from hepafed_shared.analyses.regression.sample import jittered
from hepafed_shared.analyses.regression.sizing import Sized
from hepafed_shared.arrays import Bools, Floats
from hepafed_shared.disclosure.sizing import symmetric
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.query import Query, RandomSource
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.stats.imputation import drawn_model
from hepafed_shared.study.schema import Study

MOST_STEPS = 25


class CompletedProducts(Query):
    """For each imputation, the jittered sums of the products of 1 and the completed columns."""

    problem: Problem
    spread: float = Field(ge=0, le=1)

    def size(self, study: Study) -> int:
        self.problem.check(study)
        if not self.problem.imputations or len(self.problem.imputations.means) > 100:
            raise ValueError("too many imputations, or none")
        width = 1 + self.problem.imputed_width(study)
        return len(self.problem.imputations.means) * width * (width + 1) // 2

    def sensitivity(self, study: Study) -> float:
        return np.inf

    def answer(self, rows: Rows, source: RandomSource) -> Floats:
        parts = []
        size = (tables := self.problem.lay_out(rows).tables).shape[1]
        weights = self.problem.weights(rows, size, self.spread)
        noise = self.problem.noise(rows, size)
        for table in tables:
            x = np.c_[np.ones(size), table]
            # Or two imputations' products would differ by the few who are imputed in a level.
            own = weights * jittered(source.random, size, self.spread)
            parts.append(self.problem.as_sent((x.T * own) @ x, 1, noise))
        return np.concatenate(parts)


def impute(
    plan: Plan,
    release: str,
    problem: Problem,
    sized: Sized,
    count: int,
    lacking: Mapping[str, float],
) -> Program[Problem]:
    """`lacking` has the share of patients who lack each covariate that is to be imputed. A chain
    forgets its start at about the largest of them a step."""
    width, known = problem.imputed_width(plan.study), 1 + len(sized.lone)
    means, precisions = np.zeros((count, width)), np.tile(np.eye(width), (count, 1, 1))
    random = np.random.default_rng(plan.study.seed)
    steps = int(
        np.clip(np.log(0.002) / np.log(min(max(lacking.values()) + 0.1, 0.99)), 5, MOST_STEPS - 1)
    )
    effects: Floats = np.zeros(known - 1)

    def at(step: int) -> Problem:
        models = Imputations(means=means, precisions=precisions, step=step, known_effects=effects)
        return problem.model_copy(update={"imputations": models})

    def products(step: int) -> Program[list[Floats]]:
        query = CompletedProducts(problem=at(step), spread=problem.hiding(sized.patients))
        total = yield from plan.ask(release, query)
        found = [symmetric(upper) for upper in total.values.reshape(count, -1)]
        for own in found:
            own[:known, :known] = sized.restored(own[:known, :known])
        return found

    whole = [not lacking.keys() & set(own.variables) for own in sized.design.blocks]
    if problem.risk_sets and any(whole):
        effects = _first_step((yield from products(0))[0], np.array(whole)[sized.design.owners])
    for step in range(steps):
        drawn = [drawn_model(own, random) for own in (yield from products(step))]
        means, precisions = (np.array(own) for own in zip(*drawn, strict=True))
    return at(steps)


def _first_step(products: Floats, whole: Bools) -> Floats:
    """Cox regression's first step from zero, on the `whole` columns."""
    columns, event, effects = 1 + np.flatnonzero(whole), 1 + len(whole), np.zeros(len(whole))
    centred = products - np.outer(products[0], products[0]) / products[0, 0]
    scores = (
        centred[columns, event] * products[0, 0] / products[0, event] - centred[columns, event + 1]
    )
    effects[whole] = np.linalg.lstsq(centred[np.ix_(columns, columns)], scores, rcond=1e-3)[0]
    return effects
