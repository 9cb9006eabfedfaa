"""Fits a model on a set of sites: preprocessing, each kind's trainer, and calibration."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hepafed_shared.models.base_rates import BaseRates, base_rates
from hepafed_shared.models.calibration import calibrate
from hepafed_shared.models.distributions import fit_preprocessing
from hepafed_shared.models.kind import model_kind, risk_function, trainers_of
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.models.state import Encoding
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.preprocessing import Preprocessing
from hepafed_shared.protocol.program import Program, both, together
from hepafed_shared.study.proposal import Sites

Announce = Callable[[Preprocessing], None]


@dataclass(frozen=True)
class Fit:
    model: RiskModel
    rates: BaseRates
    results: dict[str, Any]
    """By the trainer's name."""


def fit(plan: Plan, sites: Sites, announce: Announce | None = None) -> Program[Fit]:
    study = plan.study
    (preprocessing, rates), context = yield from both(
        both(fit_preprocessing(plan, sites), base_rates(plan, sites)),
        model_kind(study.model.kind).function.prepare(plan, sites),
    )
    if announce and sites == plan.roles.training:
        announce(preprocessing)
    encoding = Encoding(preprocessing=preprocessing, context=context)
    fits = yield from together(
        {
            trainer.name: trainer.fit(
                plan, sites, {kind: risk_function(study, encoding, kind) for kind in kinds}, rates
            )
            for trainer, kinds in trainers_of(study).items()
        }
    )
    states = {kind: own for fitted, _ in fits.values() for kind, own in fitted.items()}
    model = RiskModel(encoding=encoding, fitted={kind: states[kind] for kind in study.kinds})
    model = yield from calibrate(plan, sites, model, rates)
    return Fit(model, rates, {name: result for name, (_, result) in fits.items()})
