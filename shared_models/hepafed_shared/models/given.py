"""A study that validates a finished model, and the model that it pins.

The study file says who the patients are and how the sites record them. How the model reads each
input, and what it predicts, is the bundle's to say, so the two are checked against each other.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from scipy.special import expit

from hepafed_shared.errors import HepafedError
from hepafed_shared.models.bundle import Bundle, load_bundle
from hepafed_shared.models.card import model_card
from hepafed_shared.models.kind import model_kind, risk_function
from hepafed_shared.models.published.kind import published_model, typical_patient
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.protocol.preprocessing import log_shift
from hepafed_shared.study import units
from hepafed_shared.study.columns import Category, Number, Variable, either, token
from hepafed_shared.study.file import load_study, read_study, study_from
from hepafed_shared.study.given import PUBLISHED, Given
from hepafed_shared.study.proposal import without_comparison
from hepafed_shared.study.schema import Study

_TAKEN = ("data", "records", "eligibility", "relations", "scores")


def load_study_and_model(
    path: Path, overrides: Iterable[str] = (), model: Path | None = None
) -> tuple[Study, Bundle | None]:
    """`load_study`. Given a model's folder, the study validates that model and trains nothing."""
    if model is None:
        return load_study(path, overrides), None
    bundle = load_bundle(model)
    return validating(read_study(path, overrides), bundle, f"{path}"), bundle


def validating(document: dict[str, Any], bundle: Bundle, source: str) -> Study:
    """The study of a file's `document`, with the bundle's model in place of its own."""
    original, given = bundle.study, _given(bundle)
    study = study_from(_completed(document, original), source)
    if study.given and study.given.digests != given.digests:
        raise HepafedError(
            f"{source}: [given] pins the model {study.given.checksum[:16]}, and --model is "
            f"{given.checksum[:16]}. Give that model, or remove the section."
        )
    try:
        _check_records(study, original)
        agreed = {"variables": _variables(study, original), "outcomes": _outcomes(study, original)}
    except ValueError as error:
        raise HepafedError(f"{source}: {error}.") from None
    training = study.training.model_dump(include={"include"})
    whole = study.model_dump(mode="json") | agreed | {"training": training, "given": given}
    return study_from(whole, source)


def pinned_digests(study: Study) -> dict[str, str]:
    """Of the only model that a study of a finished one may send to its sites."""
    return study.given.digests if study.given else published_model(study).digests


def finished_model(study: Study, bundle: Bundle | None) -> RiskModel:
    if study.given is None:
        return published_model(study)
    if bundle is None or bundle.model.digests != study.given.digests:
        raise HepafedError(
            f"The study pins the model {study.given.checksum[:16]}, which is not at hand. Propose "
            "the study again here, with --model."
        )
    return bundle.model


def usual_risks(study: Study, model: RiskModel) -> dict[str, float]:
    """Around which a private study places its bins. A trained model's thresholds are at or near
    its base rates. A published one's may be anywhere, so its typical patient serves."""
    fitted = model.fitted[kind := study.model.kind]
    risks = [head.threshold for head in fitted.heads]
    if kind == PUBLISHED:
        own = risk_function(study, model.encoding, kind).predict(fitted, typical_patient(study))
        risks = expit(fitted.calibrated(own))[0].round(4).clip(1e-4, 1 - 1e-4).tolist()
    return dict(zip(study.predicted, risks, strict=True))


def _given(bundle: Bundle) -> Given:
    study, results = bundle.study, bundle.results
    card = model_card(study, bundle.model, results, study.model.kind)
    # A bundle of format 1 names only the sites that gave an AUC of their own.
    by_site = results.get("by_site", {}).get(study.model.kind, {}).values()
    named = {*results.get("sites", ()), *(site for own in by_site for site in own["sites"])}
    held_out = () if "recalibration" in results else tuple(map(token, study.validation.held_out))
    fitted_at = {site for site in named if token(site) not in held_out}
    return Given(
        study=study.name,
        digests=bundle.model.digests,
        history=card.history,
        fitted_at=tuple(sorted({*fitted_at, *(study.given.fitted_at if study.given else ())})),
        held_out=tuple(
            sorted({*(study.given.held_out if study.given else ()), *study.validation.held_out})
        ),
        synthetic=card.synthetic,
        epsilon=card.epsilon,
        delta=card.delta,
        privacy=card.privacy,
    )


def _completed(document: dict[str, Any], original: Study) -> dict[str, Any]:
    """With each section that the file leaves out taken from the model's own study, and each of
    that study's variables which the model or those sections read."""
    theirs = original.model_dump(mode="json")
    taken = {key: theirs[key] for key in _TAKEN if key in theirs and key not in document}
    if "training" not in document:
        taken["training"] = without_comparison(original).training.model_dump(include={"include"})
    read = {*original.inputs, *_words(taken)}
    wanted = {*original.predicted, *_words([theirs["outcomes"][n] for n in original.predicted])}
    taken["outcomes"] = {name: own for name, own in theirs["outcomes"].items() if name in wanted}
    kind = model_kind(original.model.kind).function
    model = kind.Settings.model_validate(original.model.model_extra).model_dump(mode="json")
    whole = taken | document | {"model": model | {"kind": original.model.kind}}
    defaults = {
        "variables": {name: own for name, own in theirs["variables"].items() if name in read},
        "data": {key: theirs["data"][key] for key in ("time_unit", "detection_limits")},
    }
    for key, default in defaults.items():
        if isinstance(own := whole.get(key, {}), dict):
            whole[key] = default | own
    return whole


def _words(node: object) -> Iterator[str]:
    """Every key and text in a part of a study file."""
    if isinstance(node, str):
        yield node
    elif isinstance(node, dict | list | tuple):
        for each in node.items() if isinstance(node, dict) else node:
            yield from _words(each)


def _variables(study: Study, original: Study) -> dict[str, Variable]:
    """Those that the model does not read are described, and can be comparators."""
    return {
        name: _as_the_model_reads(f"variables.{name}", own, original.inputs[name])
        if name in original.inputs
        else own.model_copy(update={"input": False})
        for name, own in study.variables.items()
    }


def _as_the_model_reads(key: str, own: Variable, theirs: Variable) -> Variable:
    if isinstance(own, Category) and isinstance(theirs, Category):
        if new := [level for level in own.levels if token(level) not in map(token, theirs.levels)]:
            raise ValueError(
                f"{key}: the model knows {either(theirs.levels)}, and not {new[0]!r}. A site's "
                "mapping file can recode that level"
            )
        return own.model_copy(update={"levels": theirs.levels, "input": True})
    if not (isinstance(own, Number) and isinstance(theirs, Number)):
        raise ValueError(f"{key}: the model takes a {theirs.type}")
    if own.unit and theirs.unit and units.factor(own.unit, theirs.unit) != 1:
        raise ValueError(
            f"{key}: the model takes it in {theirs.unit}, and not in {own.unit}. Declare it in "
            "the model's unit. A site's mapping file can convert it"
        )
    if theirs.log and (own.range[0] < 0 or log_shift(own) != log_shift(theirs)):
        raise ValueError(
            f"{key}: the model's logarithm of it depends on the range, which must stay "
            "[{:g}, {:g}]".format(*theirs.range)
        )
    return own.model_copy(
        update={"log": theirs.log, "unit": own.unit or theirs.unit, "input": True}
    )


def _outcomes(study: Study, original: Study) -> dict[str, Any]:
    """The model's come first, in the order of its heads. Any other is only counted."""
    found, unit = {}, original.data.time_unit
    for name in original.predicted:
        if (own := study.outcomes.get(name)) is None:
            raise ValueError(
                f"outcomes: the model predicts {name!r}, so declare it under that name. A site "
                "that does not record it can leave its column empty"
            )
        theirs = original.outcomes[name]
        if own.horizon != theirs.horizon or (
            own.horizon and unit not in (None, study.data.time_unit)
        ):
            by = (
                f"by {theirs.horizon:g} {unit or ''}".strip()
                if theirs.horizon
                else "with no horizon"
            )
            raise ValueError(
                f"outcomes.{name}: the model predicts it {by}, so the study must define it so"
            )
        found[name] = own.model_copy(update={"role": theirs.role})
    rest = {n: own for n, own in study.outcomes.items() if n not in found}
    return found | {name: own.model_copy(update={"role": "report"}) for name, own in rest.items()}


def _check_records(study: Study, original: Study) -> None:
    """The code lists may be the new sites' own, but not the inputs that they give."""

    def derived(own: Study) -> list[tuple[str, dict[str, Any]]]:
        variables = own.records.variables() if own.records else {}
        return [(name, each.model_dump(exclude={"label"})) for name, each in variables.items()]

    if derived(study) != derived(original):
        raise ValueError(
            "records: the conditions and drugs, their order, history_years and the doses must be "
            "the model's. Leave the section out to take the model's own"
        )
