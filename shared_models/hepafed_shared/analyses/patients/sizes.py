"""Sizes the columns of the baseline tables, before anything is summed over their patients.

Table 1 divides the patients by cohort and Table 2 by treatment, so the two can be subtracted. If
the model is built on the usual treatment and on two patients of unknown treatment, the cohorts less
the usual arm are those two. Table 2 is described only if no such difference is small.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import scipy

from hepafed_shared.analyses.analysis import Context
from hepafed_shared.analyses.patients.levels import Counts, LevelCounts
from hepafed_shared.analyses.patients.lines import Lines
from hepafed_shared.analyses.patients.strata import (
    Stratified,
    arm_of,
    divided,
    group_names,
    high_risk,
)
from hepafed_shared.arrays import Bools, Floats, Ints
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, both
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Cohort, Rows
from hepafed_shared.study.clinical.catalogue import characteristics
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study
from hepafed_shared.study.settings import FEWEST_SITES

COHORTS: tuple[Cohort, ...] = ("training", "internal", "external")
PARTS = len(COHORTS) + 1
"""The eligible patients are the cohorts, and then those who are not modelled."""


def exposed(study: Study) -> bool:
    """Whether sums over all sites, less those over the training sites, are one or two sites'."""
    return study.comparison is not None and 0 < len(study.validation.held_out) < FEWEST_SITES


def by_arm(study: Study) -> str:
    """For the purpose of a release."""
    if name := study.description.group_by:
        return f"by {name}"
    return "by treatment" + " and risk group" * study.modelled


def in_blocks(study: Study, cohort: Cohort) -> bool:
    """Whether held-out sites give their values in blocks, as the sum would not hide them."""
    if cohort == "external":
        return len(study.validation.held_out) < FEWEST_SITES
    return exposed(study) and cohort not in COHORTS and not study.validation.internal_share


def blocked(rows: Rows, cohort: Cohort) -> Bools:
    """The patients of the cohort whom this site gives in blocks."""
    return rows.mask("external")[rows.mask(cohort)] & in_blocks(rows.study, cohort)


def counted_as(study: Study) -> list[int]:
    """For each part, the one that it is sized with: one or two sites are never sized apart."""
    if not exposed(study):
        return list(range(PARTS))
    return [0, 1, 1, 3] if study.validation.internal_share else [0, 0, 0, 3]


class StratumSizes(Stratified):
    """The eligible patients by arm and risk group, then by part and arm."""

    def size(self, study: Study) -> int:
        return self.strata + PARTS * self.shape[0]

    def sensitivity(self, study: Study) -> float:
        return 2**0.5

    def tally(self, rows: Rows) -> Floats:
        parts, arms = counted_as(rows.study), self.shape[0]
        part = np.select([rows.mask(cohort) for cohort in COHORTS], parts[:-1], parts[-1])
        crossed = part[rows.mask("eligible")] * arms + arm_of(rows, "eligible")
        stratum = arm_of(rows, "eligible")
        if self.model:
            stratum = 2 * stratum + ~high_risk(rows, self.model, "eligible")
        sizes = np.bincount(stratum, minlength=self.strata)
        return np.concatenate([sizes, np.bincount(crossed, minlength=PARTS * arms)], dtype=float)


@dataclass(frozen=True)
class Strata:
    """Confidential. Which columns may be described, and what the sizes were."""

    cohorts: dict[Cohort, int | None]
    """Each cohort's patients. None where they are too few to be described."""
    external: Counts
    """The held-out sites' levels. What they withhold decides what the others are asked."""
    sizes: Floats
    """By arm and risk group, before any is merged."""
    crossed: Floats
    """By part and arm, likewise. A part has the whole row of the one that it is sized with."""
    merged: tuple[int, ...] | None = None
    """For each arm, the one that it is counted in. None where no sum may be split by arm."""
    model: RiskModel | None = None
    """Set where each arm of each risk group is large enough."""
    described: bool = False
    """Whether Table 2 may stand beside Table 1."""

    @property
    def host(self) -> int | None:
        """The arm that takes in the few patients whose own is unknown."""
        hosted = self.merged and self.merged[-1] != len(self.merged) - 1
        return self.merged[-1] if self.merged and hosted else None

    def joined(self, by_arm: Floats) -> Floats:
        """Along the first axis, as the sites count them."""
        total = np.zeros_like(by_arm)
        np.add.at(total, list(self.merged or [0] * len(by_arm)), by_arm)
        return total

    def nested(self) -> Iterator[tuple[Bools, Bools]]:
        """Each set of arms that only some parts have, after those parts."""
        holds = self.joined(self.crossed.T) > 0
        for parts in map(np.array, product([False, True], repeat=PARTS)):
            arms: Bools = np.asarray(holds.any(axis=1) & ~holds[:, ~parts].any(axis=1))
            if arms.any() and (holds[arms].any(axis=0) == parts).all():
                yield parts, arms

    def blocks(self) -> tuple[Ints, Ints]:
        """A number for each part and each arm. Those of one number are the same patients."""
        links = np.zeros((PARTS + len(self.sizes),) * 2)
        links[PARTS:, :PARTS] = self.joined(self.crossed.T)
        block = scipy.sparse.csgraph.connected_components(links, directed=False)[1]
        return block[:PARTS], block[PARTS:]


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    yield Release(
        "stratum sizes",
        f"the number of eligible patients {by_arm(study)}, and by cohort",
        StratumSizes,
        (roles.everyone,),
        times=divided(study) + bool(study.comparison),  # The treatment comparison reads them too.
        fixed={"cohort": "eligible"},
    )


def size(plan: Plan, context: Context) -> Program[Strata]:
    study, gate = plan.study, Gate.of(plan.study)
    model = context.given and study.comparison and context.given.model.only(study.model.kind)
    each = tuple(range(len(group_names(study)) + 1))
    query = StratumSizes(cohort="eligible", by_arm=True, merged=each, model=model or None)
    counts, external = yield from both(_counted(plan, query), _external_levels(plan))
    sizes, table = (
        own.reshape(shape)
        for own, shape in zip(
            np.split(counts, [query.strata]), (query.shape, (PARTS, -1)), strict=True
        )
    )
    cohorts = {cohort: context.sizes.shown(cohort) for cohort in COHORTS}
    found = Strata(cohorts, external, sizes, table[counted_as(study)])
    if "stratum sizes" not in plan.releases:
        return found

    options = [replace(found, merged=own) for own in _mergers(study, sizes.sum(axis=1))]
    options = [own for own in options if not gate.small(*own.joined(sizes).sum(axis=1))]
    safe = [own for own in options if not _small_difference(gate, own.joined(table.T))]
    found = next(iter(safe or options), found)
    by_risk = found.merged and not gate.small(*found.joined(sizes)[:2].flat, *sizes[:2].flat)
    described = bool(safe) and None not in cohorts.values()
    return replace(found, model=query.model if by_risk else None, described=described)


def _mergers(study: Study, sizes: Floats) -> list[tuple[int, ...]]:
    """The ways to count the arms, best first. Rare groups are merged, but treatments never."""
    gate = Gate.of(study)
    if study.comparison:
        return [(0, 1, 0), (0, 1, 1)] if gate.small(sizes[2]) else [(0, 1, 2)]
    lines = Lines.safe_for(np.roll(sizes, 1)[None], gate)
    into = {level: (max(line) - 1) % len(sizes) for line in lines.levels for level in line}
    return [tuple(into[(arm + 1) % len(sizes)] for arm in range(len(sizes)))] * lines.informative


def _counted(plan: Plan, query: StratumSizes) -> Program[Floats]:
    if "stratum sizes" not in plan.releases:
        return np.zeros(query.size(plan.study))
    return (yield from plan.ask("stratum sizes", query)).values


def _external_levels(plan: Plan) -> Program[Counts]:
    if "external levels" not in plan.releases:
        return {}
    study = plan.study
    query = LevelCounts(cohort="external", names=(*characteristics(study), *study.outcomes))
    return query.read(study, (yield from plan.ask("external levels", query)).values)


def _small_difference(gate: Gate, table: Floats) -> bool:
    """Whether some parts less some arms are a few patients. `table` has a row for each arm."""
    choices = np.array(list(product([0, 1], repeat=PARTS))).T
    within = table @ choices
    return gate.small(*np.minimum(within, table.sum(axis=1, keepdims=True) - within).sum(axis=0))
