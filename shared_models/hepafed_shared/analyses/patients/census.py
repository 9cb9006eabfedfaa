"""The sums behind the baseline tables: one kind of query, asked of each cohort and by arm."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hepafed_shared.analyses.analysis import Context
from hepafed_shared.analyses.cohorts import in_words
from hepafed_shared.analyses.patients.levels import Counts, LevelCounts
from hepafed_shared.analyses.patients.sizes import COHORTS, Strata, by_arm, exposed, size
from hepafed_shared.analyses.patients.strata import ByVariable, divided
from hepafed_shared.analyses.performance.subgroups import sex_variable
from hepafed_shared.arrays import Floats
from hepafed_shared.protocol.held_out import subtractable
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, both, together
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Cohort, sites_of
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study

Asked = Mapping[str, Collection[Cohort]]
"""For each variable, whom it may be asked of. Table 2's columns are the cohort "eligible"."""
TOTALS: tuple[Cohort, ...] = ("modelled", "eligible")


@dataclass(frozen=True)
class Census:
    """Confidential. Each array has the axes arm, risk group and cell."""

    of: Mapping[Cohort, Counts]
    """NaN where a site withheld the variable, and where it was not asked."""
    strata: Strata

    def total(self, cohort: Cohort, name: str) -> Floats:
        """Over arms and risk groups. Modelled patients are added up where they were not asked."""
        total: Floats = self.of[cohort][name].sum(axis=(0, 1))
        if cohort == "modelled" and np.isnan(total).any():
            everyone = self.strata.sizes.any() and not self.strata.crossed[-1].any()
            if everyone and not np.isnan(total := self.total("eligible", name)).any():
                return total
            total = np.sum([self.total(own, name) for own in COHORTS], axis=0)
        return total

    def trained_on(self, name: str) -> Floats:
        """The training cohort's outcomes by risk group, or if some are uncounted a lower bound."""
        counts: Floats = self.of.get("counted", self.of["training"])[name][0]
        return np.pad(counts, [(0, 2 - len(counts)), (0, 0)])

    def parts(self, name: str) -> Floats:
        """A row for each cohort, and one for the patients who are not modelled."""
        rest = self.total("eligible", name) - self.total("modelled", name)
        return np.array([*(self.total(cohort, name) for cohort in COHORTS), rest])

    def columns(self, name: str) -> Floats:
        """A row for each arm within each risk group. Table 2 does not print all of them."""
        cells = self.of["eligible"][name]
        return cells.transpose(1, 0, 2).reshape(-1, cells.shape[-1])

    def rows(self, name: str) -> Floats:
        return np.vstack([self.parts(name), self.columns(name)])

    def differences(self, name: str) -> Floats:
        """A row for each further set of patients whose cells follow from the two tables."""
        parts, arms = self.parts(name), self.of["eligible"][name].sum(axis=1)
        rows = [self.total("eligible", name)]
        for own, within in self.strata.nested():
            rows.append(parts[own].sum(axis=0) - arms[within].sum(axis=0))
            rows.append(arms[~within].sum(axis=0) - parts[~own].sum(axis=0))
        table = np.array(rows)
        return np.asarray(table[~np.isnan(table).any(axis=1)])

    def describable(self, name: str, few: Callable[[Floats], bool]) -> set[Cohort]:
        """Whom a further sum may be asked of, if none may cover patients whose cells are `few`."""
        parts = dict(zip(COHORTS, self.parts(name), strict=False))
        safe = {own for own, cells in parts.items() if not (np.isnan(cells).any() or few(cells))}
        columns = self.columns(name)
        if np.isnan(columns).any():
            return safe
        left = self.total("modelled", name) - sum(parts[own] for own in safe)
        risky = any(map(few, [left, self.parts(name)[-1], *columns, *self.differences(name)]))
        return safe if risky else safe | set(TOTALS)

    def sizes(self, cohort: Cohort) -> Floats:
        """Of the eligible or the modelled patients, by their own arm and by risk group."""
        if cohort == "eligible":
            return self.strata.sizes
        return np.asarray(self.strata.sizes.sum(axis=1) - self.strata.crossed[-1])[:, None]


def releases_of(
    study: Study, roles: Roles, kind: type[ByVariable], name: str, what: str, times: int
) -> Iterator[Release]:
    """One for each cohort that `ask` may put this kind of query to."""
    whom = {cohort: in_words(study, cohort) for cohort in COHORTS}
    if study.comparison and study.training.include:
        whom["modelled"] = "in all modelled patients"
    if divided(study):
        whom["eligible"] = (
            f"in all eligible patients, {by_arm(study)}; a group that only one or two sites have "
            "shows those sites' own totals"
        )
    for cohort, words in whom.items():
        sites, fixed = (sites_of(roles, cohort),), {"cohort": cohort}
        yield Release(f"{cohort} {name}", f"{what} {words}", kind, sites, times, fixed)


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    what = "counts of each category, outcome and missing value"
    # Characteristics and outcomes are asked apart, and the comparison reads the outcomes too.
    readers = 1 + bool(study.comparison)
    yield from releases_of(study, roles, LevelCounts, "levels", what, 1 + readers)
    yield Release(
        "counted levels",
        "counts of each predicted outcome in part of the training cohort",
        LevelCounts,
        (roles.training,),
        readers * bool(_guarded(study)),
        {"cohort": "counted"},
    )


def _guarded(study: Study) -> tuple[str, ...]:
    return tuple(name for name in study.predicted if name in subtractable(study))


def ask(
    plan: Plan,
    strata: Strata,
    release: str,
    query: ByVariable,
    asked: Asked,
    splits: Mapping[Cohort, Mapping[str, Any]] | None = None,
) -> Program[Census]:
    """Puts `query` to each cohort for the variables that may be asked of it."""
    study, programs, queries = plan.study, {}, {}
    arms = {"by_arm": True, "merged": strata.merged or (0,) * len(strata.sizes)}
    splits = splits or {"eligible": {"model": strata.model}}
    for cohort in (*COHORTS, *TOTALS):
        fields = {"cohort": cohort, **(arms if cohort == "eligible" else {})}
        queries[cohort] = query.model_copy(update=fields | {**splits.get(cohort, {})})
        names = tuple(name for name in query.names if cohort in asked[name])
        wanted = strata.cohorts.get(cohort, cohort == "eligible" or strata.crossed[-1].any())
        if names and wanted and f"{cohort} {release}" in plan.releases:
            programs[cohort] = _read(plan, f"{cohort} {release}", queries[cohort].only(names))
    sums = yield from together(programs)
    found = {}
    for cohort, own in queries.items():
        unasked = 0.0 if strata.cohorts.get(cohort) == 0 else np.nan
        found[cohort] = {
            name: np.full((*own.shape, own.width(study, name)), unasked) for name in query.names
        } | sums.get(cohort, {})
    return Census(found, strata)


def _read(plan: Plan, release: str, query: ByVariable) -> Program[Counts]:
    return query.read(plan.study, (yield from plan.ask(release, query)).values)


def count(plan: Plan, strata: Strata, names: Collection[str]) -> Program[Census]:
    """The levels of some characteristics, or else of some outcomes."""
    study = plan.study
    splits: dict[Cohort, dict[str, Any]] = {}
    if study.comparison and set(names) <= set(study.outcomes):
        # The validation publishes outcomes by cohort and risk group, so the cell rule needs more.
        model = {"model": strata.model}
        arms = {"by_arm": True, "merged": strata.merged or (0, 0, 0)}
        splits = {"training": {} if _guarded(study) else model, "modelled": arms, "eligible": model}
    asked = {name: askable(study, strata, name) - {"external"} for name in names}
    query = LevelCounts(cohort="training", names=tuple(names))
    found = yield from ask(plan, strata, "levels", query, asked, splits)
    if strata.cohorts["external"]:
        return Census({**found.of, "external": strata.external}, strata)
    return found


def askable(study: Study, strata: Strata, name: str) -> set[Cohort]:
    """All sites less the training sites must not give back what a held-out site withheld.

    So that difference is left to include the internal cohort, where there is one and the validation
    does not count it. Otherwise one of its two sums is not asked.
    """
    outcome, validated = name in study.outcomes, name in (*study.predicted, sex_variable(study))
    cohorts = {*COHORTS, *(TOTALS if outcome or strata.described else ())}
    mixed = name in subtractable(study) if outcome else exposed(study) and "eligible" in cohorts
    if not mixed or not np.isnan(strata.external[name]).any():
        return cohorts
    if strata.cohorts["internal"] and not validated:
        return cohorts - {"internal"}
    return cohorts - ({"training"} if outcome else set(TOTALS))


def take(plan: Plan, context: Context, strata: Strata | None = None) -> Program[Census]:
    """The outcomes. Where a risk group is too small to be described, the first has everyone."""
    strata = strata or (yield from size(plan, context))
    found, counted = yield from both(
        count(plan, strata, plan.study.outcomes), _counted(plan, strata)
    )
    of = {cohort: dict(own) for cohort, own in found.of.items()} | counted
    for name in plan.study.outcomes if plan.study.comparison else ():
        own = of["eligible"][name]
        of["eligible"][name] = np.pad(own, [(0, 0), (0, 2 - own.shape[1]), (0, 0)])
        if not strata.crossed[-1].any():
            of["modelled"][name] = of["eligible"][name].sum(axis=1, keepdims=True)
    return Census(of, strata)


def _counted(plan: Plan, strata: Strata) -> Program[dict[Cohort, Counts]]:
    if "counted levels" not in plan.releases:
        return {}
    query = LevelCounts(cohort="counted", names=_guarded(plan.study), model=strata.model)
    return {"counted": (yield from _read(plan, "counted levels", query))}
