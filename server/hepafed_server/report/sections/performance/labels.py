"""How a cohort's assessment is labelled, in tables, in figures and in results.json."""

from typing import Any

from hepafed_server.report.wording import in_a_sentence, title
from hepafed_shared.analyses.performance.assessment import Assessment
from hepafed_shared.study.clinical.catalogue import comparators_of
from hepafed_shared.study.schema import Study


def name_of(study: Study, scorer: str) -> str:
    """Of a kind of model, or of a comparator."""
    return title(scorer) if scorer in study.kinds else comparators_of(study)[scorer]


def spoken(study: Study, scorer: str) -> str:
    return in_a_sentence(scorer) if scorer in study.kinds else name_of(study, scorer)


def quoted(study: Study, each: Assessment) -> str:
    return f"“{study.label(each.outcome)}”"


def extent(each: Assessment) -> str:
    return f" ({each.sites} of {each.sites + 1} sites)" if each.partial else ""


def missing_site(study: Study, each: Assessment) -> str:
    return each.partial * (
        f"from {each.sites} of the {each.sites + 1} sites only, as the other has fewer than "
        f"{study.privacy.min_cell} patients with or without the outcome"
    )


def keys(study: Study, each: Assessment) -> list[str]:
    return [each.cohort.capitalize(), study.label(each.outcome) + extent(each)]


def entry_of(results: dict[str, Any], scorer: str, each: Assessment) -> dict[str, Any]:
    """Its place under one key of results.json, which it makes."""
    cohort: dict[str, dict[str, Any]] = results.setdefault(scorer, {}).setdefault(each.cohort, {})
    return cohort.setdefault(each.outcome, {})
