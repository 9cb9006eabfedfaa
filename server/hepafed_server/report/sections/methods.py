"""The report's section on what was predicted, from what, and by which procedure."""

from collections.abc import Iterator, Mapping

from hepafed_server.report.findings import Finding, Part, Table
from hepafed_server.report.wording import in_a_sentence, listed
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.models.state import Encoding
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.preprocessing import CategorySummary, Summary
from hepafed_shared.study.columns import Category, ColumnOutcome, Variable, either
from hepafed_shared.study.schema import Study

_ROLES = {"target": "Predicted", "auxiliary": "Predicted to help the others", "report": "Counted"}


def methods_finding(
    plan: Plan, model: RiskModel, absences: Mapping[str, int], empty: int = 0
) -> Finding:
    study, encoding = plan.study, model.encoding
    inputs = [
        [
            study.label(name),
            allowed_values(variable),
            _use(variable, encoding.preprocessing.variables.get(name)),
        ]
        for name, variable in study.inputs.items()
    ]
    note = "A missing value is replaced by the training rows' median or most common level."
    dropped, remarks = encoding.preprocessing.dropped, list[Part](_labels(study, encoding))
    if absences:
        rows = [[site, f"{rounds}"] for site, rounds in sorted(absences.items())]
        title = "Sites that training went on without"
        remarks.append(Table("absences", title, ["Site", "Rounds missed"], rows))
    return Finding(
        "The model",
        [
            _procedure(plan, empty),
            outcomes_table(study),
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


def outcomes_table(study: Study) -> Table:
    rows = [
        [study.label(name), _definition(study, name), _ROLES[outcome.role]]
        for name, outcome in study.outcomes.items()
    ]
    return Table("outcomes", "Outcomes", ["Outcome", "Definition", "Use"], rows)


def _procedure(plan: Plan, empty: int) -> str:
    study, kind, validation = plan.study, plan.study.model.kind, plan.study.validation
    text = f"The study fitted {in_a_sentence(kind)} at {len(plan.roles.training) - empty} sites"
    text += f" ({empty} more had no patient to train on)" * bool(empty) + ". "
    if validation.internal_share:
        text += (
            f"There, {validation.internal_share:.0%} of the patients were first set aside at "
            "random for internal validation. "
        )
    if study.private:
        text += (
            "Regressions were fitted by gradient steps. In each step every patient's part was "
            "scaled down to a fixed bound, and the sites added noise to the sum. Coefficients "
            "were then drawn towards zero as far as the noise left them in doubt."
        )
        beside = (
            "is the nearest straight-line model to it, since a fit of its own would cost privacy"
        )
    else:
        text += (
            "Regressions were fitted to convergence by Newton's method, and equal those on the "
            "pooled training rows. Straight-line terms had a ridge penalty of "
            f"{study.training.ridge:g} on standardized inputs. Curves had penalties chosen by "
            "marginal likelihood."
        )
        beside = "was fitted on the same rows"
    if "training" in plan.releases:
        step = "the sites' gradients were summed into one step, as in training on pooled patients"
        if study.training.local_epochs:
            step = f"changes after {study.training.local_epochs:g} local epochs were averaged"
        clipped = ", with each patient's gradient clipped and noise added" * study.private
        text += f" The network had up to {study.training.rounds} rounds. In each, {step}{clipped}."
    return text + f" The logistic regression beside the model {beside}." * (kind != "logistic")


def _labels(study: Study, encoding: Encoding) -> Iterator[str]:
    if any(own.hazards for own in encoding.labellings.values()):
        yield (
            "No patient was left out for being censored before a horizon. Such a patient counts "
            "with the chance of the event between the last contact and the horizon, from "
            "cause-specific hazards. This takes censoring to tell nothing about the outcome "
            "beyond what the "
            + ("predictors tell." if study.private else "predictors and the hospital tell.")
        )
    if encoding.aside:
        yield (
            f"A random {encoding.aside:.0%} of the training cohort was not fitted to. A held-out "
            "site has too few patients with an outcome, or without it, to count them, and a model "
            "of the whole cohort would give that count by subtraction."
        )
    for name, own in encoding.labellings.items():
        if own.outcome is None:
            yield (
                f"Too few training patients had “{study.label(name)}”, or were free of it, to "
                "describe them. Every patient gets the same risk of it."
            )
        elif own.outcome != name:
            yield (
                f"“{study.label(name)}” and “{study.label(own.outcome)}” differ in so few training "
                "patients that two fits would give those away. Both were fitted as the latter."
            )


def _use(variable: Variable, summary: Summary | None) -> str:
    if summary is None:
        return "No: too few patients have it, or differ in it"
    text = "Yes" + ", and being missing counts too" * summary.flagged
    if isinstance(summary, CategorySummary) and isinstance(variable, Category):
        for level in sorted(set(summary.counted_as)):
            merged = [variable.named(at) for at, to in enumerate(summary.counted_as) if to == level]
            text += f". Merged, as some are rare: {listed(merged)}" * (len(merged) > 1)
    return text


def allowed_values(variable: Variable) -> str:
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
    if outcome.competes:
        source += ", before any competing event"
    if outcome.horizon is None:
        return source
    return f"{source}, within {outcome.horizon:g} {unit or 'units of time'}"
