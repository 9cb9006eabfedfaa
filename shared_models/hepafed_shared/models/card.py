"""The model card: whom a model was built on, what it takes, how it did and where it stops."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from hepafed_shared.arrays import Frozen
from hepafed_shared.data.readers.problems import counted
from hepafed_shared.models.kind import title_of
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.protocol.preprocessing import CategorySummary, NumberSummary, from_model_scale
from hepafed_shared.study.clinical.eligibility import in_words
from hepafed_shared.study.columns import Number, Variable, either
from hepafed_shared.study.given import PUBLISHED
from hepafed_shared.study.records import RecordOutcome
from hepafed_shared.study.schema import Study

RESEARCH_ONLY = (
    "This is research software. It is not a medical device, and it does not replace clinical "
    "judgement."
)
ASSOCIATIONS = (
    "The reasons are associations that the model learnt, not causes. They do not say what "
    "treating or changing something would do."
)
SYNTHETIC = (
    "This model was trained on synthetic patients. Its risks say nothing about real patients, and "
    "must not guide care."
)
FEW_EVENTS = 100
"""A validation needs about this many events for a usefully narrow interval."""


class CohortEntry(Frozen):
    cohort: str
    patients: int | None
    sites: int


class InputEntry(Frozen):
    name: str
    label: str
    allowed: str
    imputed_as: str
    missing_in_training: float | None
    """None for a published equation."""


class OutcomeEntry(Frozen):
    name: str
    label: str
    horizon: str | None
    high_risk_from: float


class ValidationEntry(Frozen):
    cohort: str
    outcome: str
    patients: int | None = None
    events: int | None = None
    auc: float | None = None
    auc_ci: tuple[float, float] | None = None
    calibration_slope: float | None = None
    calibration_intercept: float | None = None
    reason: str | None = None
    """Why a figure is missing."""


class Parent(Frozen):
    study: str
    checksum: str


class ModelCard(Frozen):
    study: str
    model: str
    checksum: str
    parent: Parent | None
    """The model that this one was recalibrated from."""
    history: tuple[str, ...]
    synthetic: bool
    population: str
    cohorts: tuple[CohortEntry, ...]
    inputs: tuple[InputEntry, ...]
    dropped_inputs: tuple[str, ...]
    outcomes: tuple[OutcomeEntry, ...]
    validation: tuple[ValidationEntry, ...]
    epsilon: float | None
    delta: float | None
    privacy: str
    limits: tuple[str, ...]


def notices(study: Study) -> tuple[str, ...]:
    """What goes with every risk."""
    return (SYNTHETIC,) * study.synthetic_model + (RESEARCH_ONLY, ASSOCIATIONS)


def allowed(variable: Variable) -> str:
    """Such as "16 to 105 years" or "F, M"."""
    if isinstance(variable, Number):
        return f"{variable.range[0]:g} to {shown(variable, variable.range[1])}"
    return ", ".join(map(str, variable.levels))


def shown(variable: Variable, value: float) -> str:
    """A value in its unit, or the name of the level at that position."""
    if isinstance(variable, Number):
        number = np.format_float_positional(
            value, max(4, len(f"{value:.0f}")), fractional=False, trim="-"
        )
        unit = variable.unit or ""
        return f"{number} {'× ' * unit.startswith('10')}{unit}".strip()
    return variable.named(int(value))


def imputed_as(variable: Variable, summary: NumberSummary | CategorySummary) -> str:
    if isinstance(summary, CategorySummary):
        return shown(variable, summary.mode)
    assert isinstance(variable, Number)
    median = float(from_model_scale(variable, np.array(summary.median)))
    # A median is read off a histogram, so one of zero comes out a little above it.
    zero = variable.range[0] == 0 and median < variable.range[1] / 10_000
    return shown(variable, 0 if zero else float(f"{median:.3g}"))


def model_card(study: Study, model: RiskModel, results: Mapping[str, Any], kind: str) -> ModelCard:
    preprocessing, spent = model.encoding.preprocessing, _spent(study, results)
    validation = tuple(_validation(study, results, kind))
    usual = {
        f"{name}_dose": f"{drug.usual_dose:g} {drug.unit} if taken"
        for name, drug in (study.records.drugs if study.records else {}).items()
        if drug.usual_dose
    }
    return ModelCard(
        study=study.name,
        model=title_of(kind),
        checksum=model.checksum,
        parent=results.get("recalibration", {}).get("parent"),
        history=tuple(_history(study, results)),
        synthetic=study.synthetic_model,
        population=" ".join(_population(study)),
        cohorts=tuple(
            CohortEntry(cohort=cohort, patients=size["patients"], sites=size["sites"])
            for cohort in ("training", "internal", "external")
            if (size := results.get("cohorts", {}).get(cohort)) and size["sites"]
        ),
        inputs=tuple(
            InputEntry(
                name=name,
                label=study.label(name),
                allowed=allowed(study.inputs[name]),
                imputed_as=usual.get(name) or imputed_as(study.inputs[name], summary),
                missing_in_training=None if kind == PUBLISHED else summary.missing,
            )
            for name, summary in preprocessing.variables.items()
        ),
        dropped_inputs=tuple(map(study.label, preprocessing.dropped)),
        outcomes=tuple(
            OutcomeEntry(
                name=name,
                label=study.label(name),
                horizon=_horizon(study, name),
                high_risk_from=head.threshold,
            )
            for name, head in zip(study.predicted, model.fitted[kind].heads, strict=True)
        ),
        validation=validation,
        epsilon=spent.get("epsilon"),
        delta=spent.get("delta"),
        privacy=_privacy(study, results),
        limits=tuple(_limits(study, validation, "recalibration" in results)),
    )


def _history(study: Study, results: Mapping[str, Any]) -> Iterator[str]:
    if study.given:
        yield from study.given.history
    elif study.finished:
        source = (study.model.model_extra or {}).get("source") or "a publication"
        yield f"Its equation is from {source.rstrip('.')}."
    else:
        yield f"It was trained in the study {study.name}{_among(results, 'training')}."
    if done := results.get("recalibration"):
        what = "intercept and slope were" if done["method"] == "slope" else "intercept was"
        yield (
            f"The {what} refitted in the study {study.name}{_among(results, 'external')}. "
            f"That began with the model {done['parent']['checksum'][:16]}."
        )


def _among(results: Mapping[str, Any], cohort: str) -> str:
    size = results.get("cohorts", {}).get(cohort, {})
    patients, sites = size.get("patients"), size.get("sites")
    return (
        f", which had {patients:,} {cohort} patients at {counted(sites, 'site')}"
        if patients and sites
        else ""
    )


def _spent(study: Study, results: Mapping[str, Any]) -> Mapping[str, Any]:
    """On the patients whom the model rests on. Those of each study are taken to be others."""
    spent = [study.given.model_dump(include={"epsilon", "delta"})] if study.given else []
    if study.trains or "recalibration" in results:
        spent.append(results.get("privacy") or {})
    if study.given and study.model.kind == PUBLISHED and not study.given.fitted_at:
        del spent[0]
    if not spent or not all(own.get("epsilon") for own in spent):
        return {}
    return {key: max(own[key] for own in spent) for key in ("epsilon", "delta")}


def _privacy(study: Study, results: Mapping[str, Any]) -> str:
    if study.finished:
        spent = results.get("privacy")
        how = f"at ε = {spent['epsilon']:g}" if spent else "without differential privacy"
        how += ", with simulated noise" * bool(spent and results.get("simulated"))
        verb = "recalibrated" if "recalibration" in results else "validated"
        earlier = study.given.privacy if study.given else ""
        return f"{earlier} The study {study.name} {verb} it {how}.".strip()
    if not (spent := results.get("privacy")):
        return (
            "Trained from sums over sites, without differential privacy, so no ε bounds what "
            "the model reveals about a training patient."
        )
    text = (
        f"Differential privacy at ε = {spent['epsilon']:g} and δ = {spent['delta']:g}, "
        f"with {study.privacy.noise} noise. Counts and results carry that noise."
    )
    if results.get("simulated"):
        text += (
            " This was a simulation: the noise follows from the seed, which the model's files "
            "hold, so it protects no real patient."
        )
    return text


def _population(study: Study) -> Iterator[str]:
    yield f"{(study.population or 'The study file does not describe its patients').rstrip('.')}."
    if study.eligibility:
        yield f"Left out: {'; '.join(in_words(study, name) for name in study.eligibility)}."
    if include := study.training.include:
        chosen = either(include.values)
        yield f"Built and validated only on patients whose {include.column} is {chosen}."


def _horizon(study: Study, outcome: str) -> str | None:
    horizon = study.outcomes[outcome].horizon
    dated = isinstance(study.outcomes[outcome], RecordOutcome)
    unit = study.data.time_unit or ("days" if dated else "units of follow-up")
    return f"{horizon:g} {unit}" if horizon else None


def _validation(study: Study, results: Mapping[str, Any], kind: str) -> Iterator[ValidationEntry]:
    metrics, calibration = (
        results.get(key, {}).get(kind, {}) for key in ("metrics", "calibration")
    )
    for cohort in ("internal", "external"):
        for outcome in study.predicted:
            if found := metrics.get(cohort, {}).get(outcome):
                known = {key: found[key] for key in ValidationEntry.model_fields.keys() & found}
                line = calibration.get(cohort, {}).get(outcome, {})
                known |= {f"calibration_{key}": line.get(key) for key in ("slope", "intercept")}
                yield ValidationEntry(**known | {"cohort": cohort, "outcome": outcome})


def _limits(
    study: Study, validation: tuple[ValidationEntry, ...], recalibrated: bool
) -> Iterator[str]:
    yield from notices(study)
    if recalibrated:
        yield (
            "The calibration has not been checked since it was refitted, and a risk's interval "
            "does not show the doubt in that refit."
        )
    whose = "the sites of its last recalibration" if recalibrated else "the training sites"
    yield (
        f"Risks are calibrated to {whose} and their care. Check them against local "
        "outcomes before relying on them at another hospital or in other patients."
    )
    yield (
        "A missing input is imputed, and the risk does not show the doubt that this adds. Where "
        "many training patients lacked it, the lack itself counts as it did in their hospitals."
    )
    external = [entry for entry in validation if entry.cohort == "external"]
    if not any(entry.auc for entry in external):
        yield "The model has no validation result from a site that it was not trained on."
    thin = [entry.outcome for entry in external or validation if (entry.events or 0) < FEW_EVENTS]
    if thin:
        yield (
            f"The {'external' if external else 'internal'} validation had fewer than {FEW_EVENTS} "
            f"events, or too few to count, for: {', '.join(map(study.label, thin))}."
        )
