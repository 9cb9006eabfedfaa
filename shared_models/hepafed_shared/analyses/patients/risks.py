"""Life tables of the outcomes that have a time, and the risk at the horizon that they give."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hepafed_shared.analyses.patients.census import TOTALS, Census, ask, releases_of
from hepafed_shared.analyses.patients.sizes import Strata
from hepafed_shared.analyses.patients.strata import ByVariable
from hepafed_shared.arrays import Array, Floats, Ints
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.protocol.held_out import subtractable
from hepafed_shared.protocol.outcomes import CENSORED, COMPETING, EVENT, FollowUp
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, both
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Cohort, Rows, sites_of
from hepafed_shared.stats.quantiles import first_points, round_values
from hepafed_shared.stats.survival import LifeTable
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study
from hepafed_shared.study.settings import FEWEST_SITES

INTERVALS = 1000
"""Up to the horizon. Times in whole days are then exact for any horizon up to 1,000 days."""


class LifeTables(ByVariable):
    """For each status, the patients who leave by each cut. The last cell of the censored holds
    those who are followed to the last cut."""

    cuts: dict[str, Array]

    def sensitivity(self, study: Study) -> float:
        return math.sqrt(len(self.names))

    def width(self, study: Study, name: str) -> int:
        if self.cuts[name].ndim != 1 or not 0 < len(self.cuts[name]) <= 3 * INTERVALS:
            raise ValueError("too many cut points, or none")
        return 3 * (len(self.cuts[name]) + 1)

    def cells(self, rows: Rows, name: str, stratum: Ints) -> Floats:
        cuts = np.sort(self.cuts[name])
        followed = FollowUp.of(rows.of(self.cohort), name).until(cuts[-1])
        time, status, known = followed.time, followed.status, followed.known
        through = (status == CENSORED) & (time >= cuts[-1])
        cell = status * (len(cuts) + 1) + np.where(through, len(cuts), np.searchsorted(cuts, time))
        return self.count(stratum[known], cell[known].astype(int), self.width(rows.study, name))


class OwnRisks(ByVariable):
    """`summary`'s cells, in place of a life table. That of one or two held-out sites would be small
    counts, and the training cohort's would leave theirs when it is taken from all sites'."""

    def sensitivity(self, study: Study) -> float:
        return math.inf

    def width(self, study: Study, name: str) -> int:
        return 4

    def cells(self, rows: Rows, name: str, stratum: Ints) -> Floats | None:
        query = LifeTables(
            cohort=self.cohort, names=(name,), cuts={name: _cuts(rows.study.outcomes[name].horizon)}
        )
        # In a sum over many sites, one patient at the horizon is enough.
        gate = Gate.of(rows.study) if self.cohort == "external" else Gate(1)
        own = summary(gate, query.cells(rows, name, 0 * stratum)[0])
        return None if np.isnan(own).any() else own[None]

    def cells_alone(self, rows: Rows, name: str, stratum: Ints) -> Floats | None:
        own = self.cells(rows, name, stratum)
        if own is None:
            return None
        (patients, events), everyone = own[0, :2], len(stratum)
        few = Gate.of(rows.study).small(events, patients - events, everyone - patients)
        return None if few else own


def life_table(cells: Floats) -> LifeTable:
    """From one column's cells."""
    by_status = cells.reshape(3, -1)
    return LifeTable(by_status[EVENT], by_status[CENSORED], by_status[COMPETING])


def summary(gate: Gate, cells: Floats) -> Floats:
    """A column's patients n, events, n × risk and n² × variance. Added over two sites, they give
    the mean of the sites' risks by size. The risk is NaN if too few are followed to the horizon."""
    table = life_table(cells)
    patients, (risk, variance) = table.at_risk[0], (own[-1] for own in table.incidence())
    if table.censored[:-1].any() and table.at_risk[-1] < gate.min_cell:
        risk = np.nan
    return np.array([patients, table.events.sum(), patients * risk, patients**2 * variance])


@dataclass(frozen=True)
class Followed:
    """Confidential."""

    ends: dict[str, float | None]
    cuts: dict[str, Floats]
    tables: Census
    own: Census

    def summaries(self, gate: Gate, name: str) -> Floats:
        """A row for each part of Table 1, and then for each column of Table 2."""
        rows = np.array([summary(gate, cells) for cells in self.tables.rows(name)])
        return np.where(np.isnan(rows[:, :1]), self.own.rows(name), rows)


def timed(study: Study) -> list[str]:
    return [name for name, outcome in study.outcomes.items() if outcome.timed]


def by_site(study: Study) -> list[str]:
    """The outcomes whose risk in the training cohort is the mean of its sites' own."""
    return [name for name in subtractable(study) if study.outcomes[name].horizon]


def marks_up_to(end: float) -> Floats:
    """The round times at which a curve may be drawn."""
    marks = round_values(0, end, 6)[1:].round(12)
    return np.append(marks[marks < 0.97 * end], end)


def _cuts(end: float | None) -> Floats:
    """One lies just before each mark, since a patient who leaves at a time is at risk at it."""
    if end is None:
        return np.array([1e300])
    marks, even = marks_up_to(end), np.linspace(0, end, INTERVALS + 1)[1:-1]
    return np.unique(np.r_[even, marks, np.nextafter(marks, 0)])


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    what, times = (
        "the numbers of events and of censored patients over time",
        int(bool(timed(study))),
    )
    few = len(roles.held_out) < FEWEST_SITES
    for own in releases_of(
        study, roles, LifeTables, "life tables", what, times * (2 - study.modelled)
    ):
        if own.fixed["cohort"] != "modelled" and not (few and own.fixed["cohort"] == "external"):
            yield own
    wanted: dict[Cohort, bool] = {"external": few, "training": bool(by_site(study))}
    for cohort, asked in wanted.items():
        purpose = f"each outcome's events and risk at its horizon in the {cohort} cohort"
        sites, fixed = (sites_of(roles, cohort),), {"cohort": cohort}
        yield Release(f"{cohort} risks", purpose, OwnRisks, sites, times * asked, fixed)


def follow(plan: Plan, outcomes: Census) -> Program[Followed]:
    study, strata, asked, apart = plan.study, outcomes.strata, {}, {}
    ends = yield from _ends(plan, strata)
    cuts = {name: _cuts(end) for name, end in ends.items()}
    for name in cuts:
        own = {cohort for cohort in outcomes.of if not np.isnan(outcomes.total(cohort, name)).any()}
        own = own if strata.described else own - set(TOTALS)
        untabled = {"training"} if name in by_site(study) else set()
        asked[name], apart[name] = own - untabled, own & {"external", *untabled}
    names = tuple(cuts)
    tables, risks = yield from both(
        ask(
            plan,
            strata,
            "life tables",
            LifeTables(cohort="training", names=names, cuts=cuts),
            asked,
        ),
        ask(plan, strata, "risks", OwnRisks(cohort="training", names=names), apart),
    )
    return Followed(ends, cuts, tables, risks)


def _ends(plan: Plan, strata: Strata) -> Program[dict[str, float | None]]:
    """Each outcome's horizon. Without one, a curve ends at a round time that many reach."""
    study = plan.study
    ends = {name: study.outcomes[name].horizon for name in timed(study)}
    names = tuple(name for name, end in ends.items() if end is None and not study.modelled)
    times = first_points(0, 1e6)[1:]
    query = LifeTables(cohort="training", names=names, cuts=dict.fromkeys(names, times))
    found = yield from ask(
        plan, strata, "life tables", query, {name: ["training"] for name in names}
    )
    for name in names:
        beyond = life_table(found.total("training", name)).at_risk
        reached = times[beyond[1:] >= max(2 * study.privacy.min_cell, beyond[0] / 20)]
        ends[name] = float(reached[-1]) if len(reached) else None
    return ends
