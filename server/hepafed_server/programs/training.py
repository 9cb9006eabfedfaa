"""Fits a model on a set of sites: the encoding, the kind's trainer, the yardstick, thresholds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hepafed_shared.models.additive import Logistic
from hepafed_shared.models.base_rates import BaseRates, base_rates
from hepafed_shared.models.distributions import fit_preprocessing
from hepafed_shared.models.fitting import Fitting
from hepafed_shared.models.kind import model_kind, risk_function, trainer_of
from hepafed_shared.models.labelling import fit_labellings, label_sources
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.models.state import Encoding
from hepafed_shared.models.thresholds import with_thresholds
from hepafed_shared.models.timelines import timelines
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.preprocessing import Preprocessing
from hepafed_shared.protocol.program import Program, both, known
from hepafed_shared.study.proposal import Sites

Announce = Callable[[Preprocessing], None]


@dataclass(frozen=True)
class Fit:
    model: RiskModel
    rates: BaseRates
    results: dict[str, Any]
    """The trainer's, by its name."""


def encode(
    plan: Plan, sites: Sites, announce: Announce | None = None
) -> Program[tuple[Fitting, Encoding, BaseRates]]:
    """All that is learnt before any model: the inputs' summaries, the labels and the base rates."""
    study, kind, trainer = plan.study, model_kind(plan.study.model.kind), trainer_of(plan.study)
    (preprocessing, patients), ((sources, correlations, aside), followed) = yield from both(
        fit_preprocessing(plan, sites), both(label_sources(plan, sites), timelines(plan, sites))
    )
    if announce and sites == plan.roles.training:
        announce(preprocessing)
    fitting = Fitting(plan, sites, preprocessing, patients, followed, correlations, aside)
    # A private study has budget for one form, and for no labels that its own kind does not use.
    form, by_inputs = (trainer.form, trainer.labelled) if study.private else ("knots", True)
    labellings = yield from fit_labellings(fitting, sources, form, by_inputs=by_inputs)
    encoding = Encoding(preprocessing=preprocessing, labellings=labellings, aside=aside)
    rates, context = yield from both(
        base_rates(plan, sites, encoding), kind.function.prepare(plan, sites, encoding)
    )
    return fitting, encoding.with_context(context), rates


def fit(plan: Plan, sites: Sites, announce: Announce | None = None) -> Program[Fit]:
    study, name = plan.study, plan.study.model.kind
    fitting, encoding, rates = yield from encode(plan, sites, announce)
    trainer, yardstick = trainer_of(study), Logistic(study, encoding)
    own, logistic = yield from both(
        trainer.fit(fitting, risk_function(study, encoding, name), rates),
        known(None) if study.private or name == "logistic" else yardstick.fit(fitting, rates),
    )
    fitted = {name: own.fitted}
    if name != "logistic":
        # Under privacy a fit of its own would take budget from the model, or have too little.
        function = risk_function(study, own.encoding, name)
        fitted["logistic"] = logistic or yardstick.imitating(function, own.fitted)
    model = RiskModel(encoding=own.encoding, fitted=fitted)
    model = yield from with_thresholds(plan, sites, model, rates)
    return Fit(model, rates, {} if own.result is None else {trainer.name: own.result})
