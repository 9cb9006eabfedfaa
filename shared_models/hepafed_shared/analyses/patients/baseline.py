"""Table 1, by cohort, and Table 2, by risk group and treatment."""

from collections.abc import Callable

from hepafed_server.report.findings import Table
from hepafed_shared.analyses.cohorts import CohortSizes
from hepafed_shared.analyses.patients.census import COHORTS, Census
from hepafed_shared.analyses.patients.description import Column, Description
from hepafed_shared.analyses.patients.disclosure import Disclosure
from hepafed_shared.analyses.patients.levels import level_names
from hepafed_shared.analyses.patients.measurements import Sample, numbers
from hepafed_shared.analyses.patients.strata import GROUPS
from hepafed_shared.arrays import Floats
from hepafed_shared.protocol.rows import Cohort
from hepafed_shared.study.schema import Study

_KEY = (
    "Numbers are mean ± SD (Welch's t test) and median with quartiles (Mann-Whitney test) of the "
    "recorded values. Categories and outcomes are n (% of the whole column, unknown ones too), "
    "with the χ² or Fisher's test. SMD is "
    "the absolute standardized difference. A dash is not estimable: nobody has a value, or all "
    "have the same. So that no count under {} shows or follows by subtraction, rare levels are "
    "merged, a few missing values are counted with the first level, and what is left is withheld."
)

Pick = Callable[[Census, str], Floats]


def _column(
    study: Study, counts: Census, measured: Census, pick: Pick, against: int | None
) -> Column:
    return Column(
        {name: pick(counts, name) for name in level_names(study)},
        {name: Sample(number, pick(measured, name)) for name, number in numbers(study).items()},
        against,
    )


def by_cohort(
    study: Study, counts: Census, measured: Census, allowed: Disclosure, sizes: CohortSizes
) -> Table:
    def of(cohort: Cohort) -> Pick:
        return lambda census, name: census.total(cohort, name)

    compared = allowed.cohorts[0] == "training"
    columns = [
        _column(study, counts, measured, of(cohort), 0 if index and compared else None)
        for index, cohort in enumerate(allowed.cohorts)
    ]
    whole = all(cohort in allowed.cohorts or sizes.shown(cohort) == 0 for cohort in COHORTS)
    table = Description(
        study, columns, allowed.by_cohort, allowed.shared if whole else allowed.by_cohort
    )
    titles = [f"{cohort.capitalize()} (n = {sizes.shown(cohort):,})" for cohort in allowed.cohorts]
    note = "Each cohort is compared with the training cohort. " + _KEY.format(
        study.privacy.min_cell
    )
    if any(s.histogram is None for column in columns for s in column.measurements.values()):
        note += (
            " The one or two held-out sites each obey the rule alone: they give no quartiles, and "
            "nothing of a variable with a few patients in any cell."
        )
    title = "Baseline characteristics and outcomes, by cohort"
    return Table("baseline-by-cohort", title, table.header(titles), list(table.rows()), note)


def by_treatment(study: Study, counts: Census, measured: Census, allowed: Disclosure) -> Table:
    """Within the risk groups, unless those are too small to be counted."""
    counts, measured = allowed.as_shown(counts), allowed.as_shown(measured)

    def of(arm: int, risk: slice) -> Pick:
        return lambda census, name: census.of["eligible"][name][arm, risk].sum(axis=0)

    groups = {"": slice(None)}
    if allowed.by_group:
        groups = {f"{GROUPS['high_risk']}, ": slice(0, 1), f"{GROUPS['low_risk']}, ": slice(1, 2)}
    columns: list[Column] = []
    titles = []
    for group, risk in groups.items():
        for arm, name in enumerate(allowed.arm_names(study)):
            against = len(columns) - 1 if arm else None
            columns.append(_column(study, counts, measured, of(arm, risk), against))
            size = counts.sizes("eligible")[arm, risk].sum()
            titles.append(group + name + (f" (n = {size:,.0f})" if allowed.by_arm else ""))
    missing = allowed.by_arm or {name: own.collapsed() for name, own in allowed.shared.items()}
    table = Description(study, columns, allowed.by_group or missing, missing)
    note = _KEY.format(study.privacy.min_cell)
    if not allowed.by_arm:
        note = (
            "All counts are withheld: beside the cohorts' sizes they would reveal a few patients. "
            + note
        )
    elif not allowed.by_group:
        note = f"A risk group has too few patients to be counted apart. {note}"
    if allowed.host is not None:
        note = f"The few patients whose treatment is unknown are counted with one arm. {note}"
    by = "risk group and treatment" if allowed.by_group else "treatment"
    title = f"Baseline characteristics and outcomes, by {by}"
    return Table("baseline-by-treatment", title, table.header(titles), list(table.rows()), note)
