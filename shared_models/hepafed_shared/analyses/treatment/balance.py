"""The covariates' standardized differences between the arms, before and after weighting."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from hepafed_shared.analyses.regression.design import Design, Factor
from hepafed_shared.analyses.regression.fitting import Prepared
from hepafed_shared.analyses.regression.likelihoods import Weighting
from hepafed_shared.analyses.regression.sample import Sample, hiding, jittered
from hepafed_shared.analyses.regression.terms import Term, terms_of
from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Measure
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.query import Query, RandomSource
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.schema import Study


class Moments(Query):
    """For each arm, the jittered sums of 1, x and x², and the weighted sums of 1 and x."""

    sample: Sample
    design: Design
    columns: tuple[int, ...]
    weighting: Weighting | None
    spread: float = Field(ge=0, le=1)

    def size(self, study: Study) -> int:
        self.sample.check(study, self.design)
        self.sample.check(study, self.weighting.design if self.weighting else None)
        if set(self.columns) - set(range(len(self.design.owners))):
            raise ValueError("the columns do not fit the design")
        return 2 * 3 * (1 + len(self.columns))

    def sensitivity(self, study: Study) -> float:
        return np.inf

    def answer(self, rows: Rows, source: RandomSource) -> Floats:
        own = self.sample.of(rows)
        parts = [block.columns(own.values, block.indicators) for block in self.design.blocks]
        x = np.c_[np.ones(len(own.response)), np.hstack(parts)[:, list(self.columns)]]
        plain = jittered(source.random, len(x), self.spread)
        weights = self.weighting.of(own.values) if self.weighting else 0 * plain
        arms = own.response == np.arange(2)[:, None]
        return np.ravel([arms * plain @ x, arms * plain @ x**2, arms * weights @ x])


@dataclass(frozen=True)
class Difference:
    """Treated less reference, in the arms' unweighted deviations."""

    term: Term
    before: Measure
    after: Measure | None


def measure(
    plan: Plan, propensity: Prepared, weighting: Weighting | None
) -> Program[list[Difference]]:
    """Of the terms that are not constant, and that neither arm has only a few patients in."""
    design, few = propensity.problem.design, propensity.sized.few_events
    safe = [
        not few[own.variable,] & {code, own.reference}
        if isinstance(own, Factor)
        else not few[own.variable,]
        for own in design.covariates
        for code in (own.compared if isinstance(own, Factor) else [1])
    ]
    if not (columns := tuple(np.flatnonzero(safe).tolist())):
        return []
    query = Moments(
        sample=propensity.problem.sample,
        design=design,
        columns=columns,
        weighting=weighting,
        spread=hiding(propensity.heads.patients),
    )
    sums = (yield from plan.ask("balance", query)).values.reshape(3, 2, -1)
    sizes = sums[0, :, :1]
    means, squares, weighted = sums[..., 1:] / np.maximum(sums[..., :1], 1e-9)
    deviations = np.sqrt(np.abs((squares - means**2) * sizes / (sizes - 1)).mean(axis=0))
    terms = terms_of(plan.study, design)
    return [
        Difference(
            terms[column],
            round(before / sd, 2) + 0.0,
            round(after / sd, 2) + 0.0 if weighting else None,
        )
        for column, sd, before, after in zip(
            columns, deviations, means[1] - means[0], weighted[1] - weighted[0], strict=True
        )
        if sd > 1e-3
    ]
