"""What is asked about a patient who is to be scored, which is more than the model reads.

It takes the form of a study, so that the readers of a site's data read it:

| Added | For |
|---|---|
| the condition `had_ascites`, for each outcome with codes | a patient who is no longer at risk |
| `encephalopathy_grade`, where the study's levels give no grade | Child-Pugh |
| the column of `training.include`, as a criterion | a patient whom the model is not for |
| durations of a whole lifetime | comparing them with the patient's age |
"""

from typing import Any

from hepafed_shared.data.parsing.declared import expected_levels
from hepafed_shared.models.bundle import Bundle
from hepafed_shared.study.clinical_sections import Criterion, Graded
from hepafed_shared.study.codes import Codes
from hepafed_shared.study.columns import Category, token
from hepafed_shared.study.records import Condition, RecordOutcome
from hepafed_shared.study.schema import Study

GRADES = ("mild", "severe")
OTHER = "other"
_LIFETIME = 120.0


def amended(study: Study, **sections: Any) -> Study:
    """Unlike `model_copy`, this leaves behind what the study has cached."""
    kept = {name: getattr(study, name) for name in Study.model_fields}
    return Study.model_construct(**kept | sections)


def asked_of(bundle: Bundle) -> Study:
    """Inputs that training dropped are optional in it."""
    study, dropped = bundle.study, bundle.model.encoding.preprocessing.dropped
    variables = {
        name: variable.model_copy(update={"input": False}) if name in dropped else variable
        for name, variable in study.variables.items()
    }
    for key, sign in ungraded(study).items():
        label = f"Grade of {key}, if present"
        variables.setdefault(grade_of(sign), Category(label=label, levels=GRADES, input=False))
    eligibility, records = dict(study.eligibility), study.records
    if include := study.training.include:
        levels = {token(own): own for own in (*expected_levels(study)[include.column], OTHER)}
        kept = tuple(level for spelling, level in levels.items() if spelling)
        variables.setdefault(include.column, Category.model_construct(levels=kept, input=False))
        eligibility[include.column] = Criterion(levels=include.values)
    if records:
        conditions = dict(records.conditions)
        for name, column in prior_outcomes(study).items():
            codes = study.outcomes[name].model_dump(include=set(Codes.model_fields))
            conditions.setdefault(column, Condition(label=study.label(name), **codes))
        records = records.model_copy(update={"conditions": conditions, "history_years": _LIFETIME})
    return amended(study, variables=variables, eligibility=eligibility, records=records)


def prior_outcomes(study: Study) -> dict[str, str]:
    """The condition that says that a patient has had an outcome, for those that can have."""
    return {
        name: f"had_{name}"
        for name in study.predicted
        if isinstance(outcome := study.outcomes[name], RecordOutcome) and outcome.listed
    }


def ungraded(study: Study) -> dict[str, Graded]:
    """Child-Pugh's signs whose levels do not tell mild from severe."""
    signs = {key: sign for key, sign in study.scores if isinstance(sign, Graded)}
    return {key: sign for key, sign in signs.items() if not (sign.mild and sign.severe)}


def grade_of(sign: Graded) -> str:
    return f"{sign.variable}_grade"
