"""The counts behind the baseline tables, by cohort and by treatment and risk group."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from hepafed_shared.analyses.analysis import Context
from hepafed_shared.analyses.patients.levels import Counts, LevelCounts
from hepafed_shared.analyses.patients.measurements import Measurements, numbers
from hepafed_shared.arrays import Floats
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, together
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Cohort, sites_of
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study
from hepafed_shared.study.settings import FEWEST_SITES

COHORTS: tuple[Cohort, ...] = ("training", "internal", "external")


@dataclass(frozen=True)
class Census:
    """Confidential. Each array has the axes arm, risk group and cell."""

    of: Mapping[Cohort, Counts]

    def total(self, cohort: Cohort, name: str) -> Floats:
        """Over arms and risk groups. NaN where a site withheld what it follows from."""
        if cohort in self.of:
            return self.of[cohort][name].sum(axis=(0, 1))  # type: ignore[no-any-return]
        training = self.total("training", name)
        if cohort == "external":
            return 0 * training
        if cohort == "internal":
            return self.total("modelled", name) - training - self.total("external", name)
        return training + self.total("internal", name) + self.total("external", name)

    def sizes(self, cohort: Cohort) -> Floats:
        """By arm and risk group."""
        return next(iter(self.of[cohort].values())).sum(axis=-1)  # type: ignore[no-any-return]

    def with_unknown_in(self, arm: int) -> "Census":
        """The patients whose treatment is unknown are counted with that arm."""

        def moved(counts: Floats) -> Floats:
            if len(counts) == 1:
                return counts
            counts = counts.copy()
            counts[arm] += counts[2]
            counts[2] = 0
            return counts

        return Census(
            {cohort: {n: moved(c) for n, c in own.items()} for cohort, own in self.of.items()}
        )


def exposed_pair(study: Study, roles: Roles) -> bool:
    """Whether sums over all sites, less those over the training sites, are one or two sites'."""
    return study.comparison is not None and 0 < len(roles.held_out) < FEWEST_SITES


def _asked(study: Study, roles: Roles) -> list[Cohort]:
    cohorts = [cohort for cohort in COHORTS if sites_of(roles, cohort)]
    if exposed_pair(study, roles):
        # So that the difference still mixes the held-out sites with the internal rows.
        cohorts.remove("internal")
    return [*cohorts, "modelled", "eligible"] if study.comparison else cohorts


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    if study.private:
        return
    for cohort in _asked(study, roles):
        whom = f"in the {cohort} cohort"
        if cohort == "training" and study.comparison:
            whom += ", by risk group"
        elif cohort in ("modelled", "eligible"):
            whom = f"in all {cohort} patients, by treatment"
            whom += " and risk group" if cohort == "eligible" else ""
            whom += "; a treatment that only one or two sites give shows those sites' own totals"
            if exposed_pair(study, roles):
                whom += (
                    f", and so, less the training sites' counts, do the numbers of patients and "
                    f"outcomes at {' and '.join(roles.held_out)}"
                )
        sites, fixed = (sites_of(roles, cohort),), {"cohort": cohort}
        yield Release(
            f"{cohort} levels",
            f"counts of each category, outcome and missing value {whom}",
            LevelCounts,
            sites,
            times=2 if study.comparison else 1,  # The treatment comparison reads them too.
            fixed=fixed,
        )
        yield Release(
            f"{cohort} measurements",
            f"each number's sum, sum of squares and histogram {whom}",
            Measurements,
            sites,
            times=int(bool(numbers(study))),
            fixed=fixed,
        )


def take(
    plan: Plan, context: Context, kind: type[LevelCounts | Measurements] = LevelCounts
) -> Program[Census]:
    study = plan.study
    model = context.trained.model.only(study.model.kind) if study.comparison else None
    counting, asked = kind is LevelCounts, _asked(study, plan.roles)
    release = "levels" if counting else "measurements"
    if not counting and "internal" in asked:
        asked = [cohort for cohort in asked if cohort != "modelled"]
    queries = {
        cohort: kind(
            cohort=cohort,
            by_arm=cohort == "eligible" or (counting and cohort == "modelled"),
            model=model if cohort == "eligible" or (counting and cohort == "training") else None,
        )
        for cohort in asked
        if f"{cohort} {release}" in plan.releases
    }
    sums = yield from together(
        {cohort: plan.ask(f"{cohort} {release}", query) for cohort, query in queries.items()}
    )
    return Census({cohort: q.read(study, sums[cohort].values) for cohort, q in queries.items()})
