"""The report's section on a model that the study did not train: which one, and where it is from."""

from collections.abc import Iterator

from hepafed_server.report.findings import Finding, Part, Table
from hepafed_server.report.sections.methods import outcomes_table
from hepafed_server.report.wording import in_a_sentence, listed
from hepafed_shared.models.card import SYNTHETIC, allowed, imputed_as, model_card
from hepafed_shared.models.published.kind import settings_of
from hepafed_shared.models.published.terms import figure
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.study.columns import token
from hepafed_shared.study.given import PUBLISHED
from hepafed_shared.study.schema import Study
from hepafed_shared.study.settings import FEWEST_SITES

TITLE = "The finished model"


def finished_finding(plan: Plan, model: RiskModel) -> Finding:
    study, kind, given = plan.study, plan.study.model.kind, plan.study.given
    history = " ".join(model_card(study, model, {}, kind).history)
    parts: list[Part] = [
        f"The study trained nothing, and validated {in_a_sentence(kind)}. {history} The proposal "
        f"pinned it by its checksum, {model.checksum}, and the sites answered for no other model."
    ]
    if len(plan.study.validation.held_out) < FEWEST_SITES:
        parts.append(
            f"With fewer than {FEWEST_SITES} sites, each applied the cell rule to its own answers, "
            "and any treatment comparison or regression in the study file was left out."
        )
    fitted_at = set(map(token, given.fitted_at if given else ()))
    warnings = [SYNTHETIC] if given and given.synthetic else []
    if again := [site for site in plan.roles.held_out if token(site) in fitted_at]:
        warnings.append(
            f"The model was fitted on patients of {listed(again)}, if the names mean the same "
            "sites. Unless these are other patients, the figures here are too optimistic."
        )
    inputs = [
        [study.label(name), allowed(study.inputs[name]), imputed_as(study.inputs[name], summary)]
        for name, summary in model.encoding.preprocessing.variables.items()
    ]
    columns = ["Predictor", "Allowed values", "If missing"]
    parts += [*warnings, outcomes_table(study), Table("inputs", "Predictors", columns, inputs)]
    parts += _equations(study, model) if kind == PUBLISHED else ()
    results = {"checksum": model.checksum, "study": given and given.study, "fitted_at": again}
    tripod = "7", "8a", "9b", "11", "12g", "22"
    return Finding(TITLE, parts, {"given": results}, " ".join(warnings), tripod)


def _equations(study: Study, model: RiskModel) -> Iterator[Table]:
    equations = settings_of(study).equations
    for name, head in zip(study.predicted, model.fitted[PUBLISHED].heads, strict=True):
        own = equations[name]
        rows = [
            [
                " × ".join(f.words(study.label(f.variable)) for f in term.factors),
                figure(term.coefficient),
            ]
            for term in own.terms
        ]
        centred = f". {'Add' if own.centre < 0 else 'Subtract'} {figure(abs(own.centre))}"
        note = "Multiply each term by its coefficient, and add them up"
        note += centred * bool(own.centre) + ". Call that z. The risk is "
        if own.baseline_survival is None:
            rows.insert(0, ["Intercept", figure(own.intercept or 0)])
            note += "1 / (1 + exp(−z))."
        else:
            note += f"1 − {figure(own.baseline_survival)}^exp(z)."
        if any("[" in term for term, _ in rows):
            note += " A condition in square brackets is 1 where it holds, and else 0."
        if (head.slope, head.intercept) != (1, 0):
            note += (
                f" After recalibration, the log odds are {figure(round(head.intercept, 5))} + "
                f"{figure(round(head.slope, 5))} × those of that risk."
            )
        title = f"The published equation for “{study.label(name)}”"
        yield Table(f"published-{name}", title, ["Term", "Coefficient"], rows, note)
