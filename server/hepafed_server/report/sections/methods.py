"""The report's section on what was predicted, from what, and by which procedure."""

from collections.abc import Mapping

from hepafed_server.report.findings import Finding, Part, Table
from hepafed_server.report.wording import in_a_sentence
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.study.columns import Category, ColumnOutcome, Variable, either
from hepafed_shared.study.schema import Study

_ROLES = {"target": "Predicted", "auxiliary": "Predicted to help the others", "report": "Counted"}


def methods_finding(
    plan: Plan, model: RiskModel, absences: Mapping[str, int], empty: int = 0
) -> Finding:
    study, kept = plan.study, model.encoding.preprocessing.variables
    inputs = [
        [study.label(name), _values(variable), "Yes" if name in kept else "No, too often missing"]
        for name, variable in study.inputs.items()
    ]
    note = (
        "A missing value is replaced by the training rows' median or most common level. Numbers "
        "are standardized by the training rows, and categories become indicators."
    )
    outcomes = [
        [study.label(name), _definition(study, name), _ROLES[outcome.role]]
        for name, outcome in study.outcomes.items()
    ]
    unknown = "A patient whose follow-up ends before a horizon, without the event, has no label."
    timed = any(outcome.horizon for outcome in study.outcomes.values())
    dropped, remarks = model.encoding.preprocessing.dropped, list[Part]()
    if dropped:
        remarks.append(
            f"Left out of the models, as more than {study.training.max_missing:.0%} of the "
            f"training rows lack them: {', '.join(map(study.label, dropped))}."
        )
    if absences:
        rows = [[site, f"{rounds}"] for site, rounds in sorted(absences.items())]
        title = "Sites that training went on without"
        remarks.append(Table("absences", title, ["Site", "Rounds missed"], rows))
    return Finding(
        "The model",
        [
            _procedure(plan, model, empty),
            Table(
                "outcomes", "Outcomes", ["Outcome", "Definition", "Use"], outcomes, unknown * timed
            ),
            Table(
                "predictors", "Predictors", ["Predictor", "Allowed values", "Used"], inputs, note
            ),
            *remarks,
            "The folder model/ beside this report holds the whole model. The command “hepafed "
            "predict” gives new patients' risks from it, by the code that this evaluation ran.",
        ],
        {"training": {"dropped_variables": list(dropped), "rounds_missed": dict(absences)}},
        tripod=("7", "8a", "9b", "11", "12a", "12b", "12c", "12g", "22"),
    )


def _procedure(plan: Plan, model: RiskModel, empty: int) -> str:
    training, validation = plan.study.training, plan.study.validation
    trained = " and ".join(
        f"{in_a_sentence(kind)} ({len(fitted.weights):,} parameters)"
        for kind, fitted in model.fitted.items()
    )
    step = "the sites' gradients were summed into one step, as in training on pooled patients"
    if training.local_epochs:
        step = f"the sites' changes after {training.local_epochs:g} local epochs were averaged"
    scaled = ", and the risks recalibrated on the tuning rows" * bool(validation.tuning_share)
    sites = (
        f"{len(plan.roles.training) - empty} sites"
        + f" ({empty} more had no patient to train on)" * bool(empty)
    )
    return (
        f"The study fitted {trained} at "
        f"{sites}, in up to {training.rounds} rounds. In each round "
        f"{step}. At those sites, {validation.internal_share:.0%} of the patients were set aside "
        f"at random for internal validation, and {validation.tuning_share:.0%} of the rest for "
        f"tuning. The intercepts were then refitted{scaled}."
    )


def _values(variable: Variable) -> str:
    if isinstance(variable, Category):
        return ", ".join(map(str, variable.levels))
    low, high = variable.range
    return (
        f"{low:g} to {high:g} {variable.unit or ''}".strip() + ", as its logarithm" * variable.log
    )


def _definition(study: Study, name: str) -> str:
    outcome, unit = study.outcomes[name], study.data.time_unit
    if isinstance(outcome, ColumnOutcome):
        source = f"Column {outcome.column} is {either(outcome.positive)}"
    else:
        source = f"{'Death' if outcome.death else 'A first listed diagnosis'} after the index date"
        unit = unit or "days"
    if outcome.horizon is None:
        return source
    return f"{source}, within {outcome.horizon:g} {unit or 'units of time'}"
