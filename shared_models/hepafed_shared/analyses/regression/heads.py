"""Counts a regression's patients, and those who set it apart from the study's other sums."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from hepafed_shared.analyses.regression import neighbours
from hepafed_shared.analyses.regression.sample import (
    Sample,
    family_of,
    jittered,
    values_of,
)
from hepafed_shared.arrays import Floats
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.query import Query, RandomSource
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.schema import Study
from hepafed_shared.study.settings import FEWEST_SITES

SPREAD = 0.15
"""Of the counts' jitter. It takes 4 patients for 5 about once in a thousand times."""
_MOST_AHEAD = 600


def rounded_down(counts: Floats) -> Floats:
    """Jittered counts as whole ones, rounded down, so that a few are not taken for enough."""
    return np.where(counts > 0.01, np.maximum(np.floor(counts), 1), 0)


class Headcount(Query):
    """The cells of `Heads`, in its order."""

    sample: Sample
    variables: tuple[str, ...]
    ahead: tuple[Sample, ...] = Field((), max_length=_MOST_AHEAD)
    """The samples whose events are to be told from its own."""
    spread: float = Field(ge=0, le=1)
    """Of the jitter in all but the first two."""

    def size(self, study: Study) -> int:
        self.sample.model_copy(update={"complete": self.variables}).check(study)
        for own in self.ahead:
            if own.complete or own.response not in study.outcomes:
                own.check(study)
        return 9 + 2 * len(self.variables) + len(self.ahead)

    def sensitivity(self, study: Study) -> float:
        return np.inf

    def answer(self, rows: Rows, source: RandomSource) -> Floats:
        own, group = self.sample.of(rows), self.sample.in_group(rows)
        lacks = np.isnan([values_of(rows)[name] for name in self.variables])
        event = self.sample.events(rows)
        parts = [rows.mask(cohort) for cohort in ("training", "internal", "external")]
        parts = [mask[rows.mask("eligible")] for mask in (*parts, ~rows.mask("modelled"))]
        inside = np.array([event, lacks.any(axis=0), *parts, *lacks]) & own.chosen
        known = self.sample.model_copy(update={"complete": ()}).of(rows).chosen
        outside = np.array([known, *~lacks]) & group & ~own.chosen
        if family_of(rows.study, self.sample.response) == "linear":
            inside[0] = False
        weights = jittered(source.random, len(group), self.spread)
        apart = [(event != other.events(rows)) @ weights for other in self.ahead]
        sizes = [group.sum(), own.chosen.sum()]
        return np.concatenate([sizes, inside @ weights, outside @ weights, apart])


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
    apart: Floats
    """For each sample that a Cox model gives way to, the events that only one of the two has."""


def count_heads(
    plan: Plan, release: str, sample: Sample, variables: tuple[str, ...]
) -> Program[Heads]:
    # Less the training sites' counts, exact ones could be a held-out site's own.
    spread = SPREAD * (0 < len(plan.roles.held_out) < FEWEST_SITES)
    cox = family_of(plan.study, sample.response) == "cox"
    ahead = neighbours.ahead_of(plan.study, sample, variables) if cox else ()
    query = Headcount(sample=sample, variables=variables, ahead=ahead, spread=spread)
    ends = np.cumsum([4, 4, len(variables), 1 + len(variables)])
    first, cohorts, lacking, others, apart = np.split(
        (yield from plan.ask(release, query)).values, ends
    )
    eligible, patients, events, incomplete = first.tolist()
    by_name = dict(zip(variables, lacking.tolist(), strict=True))
    return Heads(
        eligible, patients, events, incomplete, cohorts, by_name, others, rounded_down(apart)
    )
