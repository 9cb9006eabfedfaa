"""How a cohort's assessment is labelled."""

from hepafed_shared.analyses.performance.assessment import Assessment
from hepafed_shared.study.schema import Study


def extent(each: Assessment) -> str:
    return f" ({each.sites} of {each.sites + 1} sites)" if each.partial else ""


def caveat(study: Study, each: Assessment) -> str:
    few = f"fewer than {study.privacy.min_cell}"
    if each.partial:
        return (
            f"from {each.sites} of the {each.sites + 1} sites only, as the other has {few} "
            "patients with or without the outcome"
        )
    return each.padded * (
        f"{few} outcomes are unknown, so the number of patients is withheld, and specificity, NPV "
        "and the curves count those as true negatives"
    )


def missing_site(study: Study, each: Assessment) -> str:
    return caveat(study, each) * each.partial


def keys(study: Study, each: Assessment) -> list[str]:
    return [each.cohort.capitalize(), study.label(each.outcome) + extent(each)]
