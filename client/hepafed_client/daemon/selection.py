"""For the approval: the rules that decide whose rows are in a sum, and how many that is here."""

from collections.abc import Iterator

from hepafed_shared.data.readers.problems import counted
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.rows import Cohort, Rows
from hepafed_shared.study.clinical_sections import Criterion
from hepafed_shared.study.columns import either
from hepafed_shared.study.settings import FEWEST_SITES

_USES: dict[Cohort, str] = {
    "fit": "to fit the model",
    "tuning": "to tune it",
    "internal": "to validate it",
    "external": "to validate the model",
}


def selection(name: str, plan: Plan, patients: Patients) -> Iterator[str]:
    study, held_out = plan.study, name in plan.roles.held_out
    yield "A patient is eligible only with:" if study.eligibility else "Every patient is eligible."
    yield from (f"- {key} {_demand(rule)}" for key, rule in study.eligibility.items())
    if include := study.training.include:
        yield f"The model uses only those whose {include.column} is {either(include.values)}."
    if not held_out:
        shares, patient_id = study.validation, study.data.patient_id
        by = f"their id ({patient_id})" if patient_id else "their values, since there is no id"
        yield (
            f"About {shares.internal_share:.1%} are kept for validation, and "
            f"{shares.tuning_share:.1%} of the rest for tuning, by a hash of {by}."
        )
    if study.comparison:
        arms = study.comparison.treatment
        yield (
            f"Eligible patients whose {arms.column} is {either(arms.treated)} are compared with "
            f"those with {either(arms.reference)}."
        )

    rows = Rows(study, patients, held_out=held_out)
    cohorts = [cohort for cohort in _USES if (cohort == "external") == held_out]
    counts = {cohort: int(rows.mask(cohort).sum()) for cohort in cohorts}
    uses = ", ".join(f"{count:,} {_USES[cohort]}" for cohort, count in counts.items())
    eligible = int(rows.mask("eligible").sum())
    yield f"Of {counted(len(patients), 'patient')} here, {eligible:,} are eligible: {uses}."
    if not any(counts.values()):
        yield "Warning: no patient here is used. Check these rules against the data."
    if study.private and len(plan.roles.everyone) > 1:
        yield (
            "A private study cannot tell how many sites have such patients, and spends its budget "
            "even if this is the only one. Ask the other stewards for their counts."
        )
    elif study.finished and len(plan.roles.held_out) >= FEWEST_SITES:
        yield (
            "If the other sites have few such patients, a sum is close to this site's own "
            "figures. Ask the other stewards for their counts."
        )
    elif not study.finished and (study.eligibility or include):
        yield (
            f"The study stops if fewer than {FEWEST_SITES} sites have a patient to train on. But "
            "if the others have few, a sum is close to this site's own figures. Ask the other "
            "stewards for their counts."
        )


def _demand(rule: Criterion) -> str:
    met = "from {:g} to {:g}".format(*rule.range) if rule.range else either(rule.levels or ())
    return f"{met}, or unknown" if rule.missing == "include" else met
