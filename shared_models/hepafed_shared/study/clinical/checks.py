"""Whether a study's clinical sections fit its variables. Each check raises ValueError."""

from collections.abc import Iterable

from hepafed_shared.study import units
from hepafed_shared.study.clinical.catalogue import (
    SCORES,
    UNITS,
    characteristics,
    score_variables,
    scores_of,
)
from hepafed_shared.study.columns import Category, ColumnOutcome, Level, Number, Variable, token
from hepafed_shared.study.declarations import Declarations
from hepafed_shared.study.description import MOST_GROUPS

MOST_COEFFICIENTS = 40
"""A site's sums for a Cox model grow with the square of this."""
MOST_IN_A_REGRESSION = 60


def conversion(study: Declarations, key: str) -> float:
    """What turns the variable behind a key of [scores] into the formulas' unit."""
    name = getattr(study.scores, key)
    variable = study.columns[name]
    if not isinstance(variable, Number):
        raise ValueError(f"scores.{key}: {name!r} must be a number")
    unit = variable.unit or ("ratio" if key == "inr" else "")
    factor = units.factor(unit, UNITS[key], None if key == "inr" else key)
    if factor is None or (key == "inr" and factor != 1):
        declared = f"is in {unit!r}" if unit else "has no unit"
        raise ValueError(
            f"scores.{key}: {name!r} {declared}. Declare a unit that converts to {UNITS[key]}."
        )
    return factor


def check_scores(study: Declarations) -> None:
    used = {need for score in scores_of(study).values() for need in score.needs}
    for key, given in study.scores:
        if given is None:
            continue
        name = given if key in UNITS else given.variable
        study.require(f"scores.{key}", name, study.columns)
        if key in UNITS:
            conversion(study, key)
        else:
            listed = [level for levels in given.grades for level in levels]
            levels = _require_levels(study, f"scores.{key}", study.columns[name], listed)
            if sorted(map(token, listed)) != sorted(map(token, levels)):
                shown = ", ".join(map(str, levels))
                raise ValueError(f"scores.{key}: list each level of {name!r} once: {shown}")
        if (need := "creatinine" if key == "dialysis" else key) not in used:
            score = min((s for s in SCORES.values() if need in s.needs), key=lambda s: len(s.needs))
            lacking = ", ".join(n for n in score.needs if not getattr(study.scores, n))
            raise ValueError(f"scores.{key}: {score.title} also needs {lacking}")
    for name in score_variables(study).keys() & {*study.columns, *study.outcomes}:
        raise ValueError(f"scores: {name!r} is computed, so give the declared one another name")


def check_comparators(study: Declarations) -> None:
    for name, comparator in study.comparators.items():
        study.require(f"comparators.{name}.variable", comparator.variable, study.columns)
        if name in study.kinds or name in scores_of(study):
            whose = "a model" if name in study.kinds else "a score that [scores] computes"
            raise ValueError(f"comparators.{name}: {whose} has this name, so choose another")


def check_eligibility(study: Declarations) -> None:
    known = characteristics(study)
    for name, criterion in study.eligibility.items():
        key = f"eligibility.{name}"
        study.require("eligibility", name, known)
        if criterion.levels:
            _require_levels(study, key, known[name], criterion.levels)
        elif isinstance(variable := known[name], Category):
            raise ValueError(f"{key}: it is a category, so give its eligible levels")
        elif criterion.range and (
            criterion.range[0] > variable.range[1] or criterion.range[1] < variable.range[0]
        ):
            low, high = variable.range
            raise ValueError(f"{key}: nobody can meet it, as values are from {low:g} to {high:g}")


def check_comparison(study: Declarations) -> None:
    if (comparison := study.comparison) is None:
        return
    known = characteristics(study)
    for key, names, among in (
        ("outcomes", comparison.outcomes, study.outcomes),
        ("adjust_for", comparison.adjust_for, known),
        (
            "risk_outcome",
            tuple(filter(None, [comparison.risk_outcome])),
            study.predicted or study.outcomes,
        ),
    ):
        for name in names:
            study.require(f"comparison.{key}", name, among)
            if names.count(name) > 1:
                raise ValueError(f"comparison.{key}: {name!r} is listed twice")
    if comparison.treatment.column in comparison.adjust_for:
        raise ValueError("comparison.adjust_for: the treatment cannot be adjusted for itself")
    adjusted = [known[name] for name in comparison.adjust_for]
    width = sum(len(v.levels) - 1 if isinstance(v, Category) else 1 for v in adjusted)
    if width > MOST_COEFFICIENTS:
        raise ValueError(
            f"comparison.adjust_for: these take {width} coefficients, and the limit is "
            f"{MOST_COEFFICIENTS}"
        )


def check_regressions(study: Declarations) -> None:
    known = characteristics(study)
    numbers = [name for name, variable in known.items() if isinstance(variable, Number)]
    for name, model in study.regressions.items():
        key = f"regressions.{name}"
        if isinstance(known.get(model.outcome), Category):
            raise ValueError(
                f"{key}.outcome: {model.outcome!r} is a category. Declare it in [outcomes], with "
                "its positive levels."
            )
        study.require(f"{key}.outcome", model.outcome, [*study.outcomes, *numbers])
        outcome, widths = study.outcomes.get(model.outcome), {}
        for covariate in model.covariates:
            study.require(f"{key}.covariates", covariate, known)
            if isinstance(outcome, ColumnOutcome) and covariate == outcome.column:
                raise ValueError(f"{key}.covariates: {covariate!r} is the outcome's own column")
            variable = known[covariate]
            widths[covariate] = len(variable.levels) - 1 if isinstance(variable, Category) else 1
        for covariate, level in model.reference.items():
            _require_levels(study, f"{key}.reference.{covariate}", known[covariate], [level])
        width = sum(widths.values()) + sum(widths[a] * widths[b] for a, b in model.interactions)
        for covariate, knots in model.splines.items():
            if not isinstance(variable := known[covariate], Number):
                raise ValueError(
                    f"{key}.splines: {covariate!r} is a category, and a spline needs a number"
                )
            low, high = variable.range
            if isinstance(knots, tuple) and not low <= knots[0] < knots[-1] <= high:
                raise ValueError(
                    f"{key}.splines.{covariate}: the knots must be from {low:g} to {high:g}"
                )
            width += (knots if isinstance(knots, int) else len(knots)) - 2
        if width > MOST_IN_A_REGRESSION:
            raise ValueError(
                f"{key}: it takes {width} coefficients, and the limit is {MOST_IN_A_REGRESSION}"
            )
        if model.follow_up and not (outcome and outcome.timed):
            raise ValueError(f"{key}.follow_up: {model.outcome!r} has no follow-up time")
        if study.private and (model.adjust_for_site or model.missing == "impute"):
            own = "adjust_for_site" if model.adjust_for_site else "missing"
            raise ValueError(
                f"{key}.{own}: under differential privacy a regression uses complete rows, and "
                "cannot adjust for the site. Remove the key, or privacy.epsilon."
            )


def _require_levels(
    study: Declarations, key: str, variable: Variable, listed: Iterable[Level]
) -> tuple[Level, ...]:
    if not isinstance(variable, Category):
        raise ValueError(f"{key}: it lists levels, but the variable is a number")
    for level in listed:
        study.require(key, token(level), [token(known) for known in variable.levels])
    return variable.levels


def check_description(study: Declarations) -> None:
    name, cuts = study.description.group_by, study.description.cuts
    variable = characteristics(study).get(name or "")
    if name is not None:
        if study.modelled or study.comparison:
            raise ValueError(
                'description.group_by: it needs model.kind = "none", and no [comparison]. Other '
                "studies have their tables by cohort and by treatment."
            )
        untimed = [own for own, outcome in study.outcomes.items() if not outcome.timed]
        if name in study.outcomes and name not in untimed:
            raise ValueError(
                f"description.group_by: {name!r} has a time, and a patient who was censored is in "
                "neither of its groups. Choose a variable, or an outcome without a time."
            )
        study.require("description.group_by", name, [*characteristics(study), *untimed])
    if isinstance(variable, Category) and len(variable.levels) > MOST_GROUPS:
        raise ValueError(f"description.group_by: {name!r} has more than {MOST_GROUPS} levels")
    if bool(cuts) != isinstance(variable, Number):
        raise ValueError("description.cuts: give them if, and only if, group_by names a number")
    if (
        isinstance(variable, Number)
        and not variable.range[0] < cuts[0] <= cuts[-1] <= variable.range[1]
    ):
        raise ValueError(f"description.cuts: they must lie within the range of {name!r}")
