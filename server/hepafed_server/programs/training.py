"""Fits a model on a set of sites: preprocessing, the rounds, and calibration."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from hepafed_server.programs.learner import Curve, Learner
from hepafed_shared.analyses.calibration import calibrate
from hepafed_shared.analyses.cohorts import BaseRates, base_rates
from hepafed_shared.analyses.distributions import fit_preprocessing
from hepafed_shared.analyses.training_releases import stops_early
from hepafed_shared.model.preprocessing import Preprocessing
from hepafed_shared.model.risk_model import Encoding, RiskModel
from hepafed_shared.model.update import LOSS_CAP, TuningLoss, Update
from hepafed_shared.networks.registry import network_class
from hepafed_shared.study.proposal import Sites
from hepafed_shared.study.schema import Study
from hepafed_shared.sums.plan import SURE, Plan
from hepafed_shared.sums.program import Ask, Program, both
from hepafed_shared.sums.query import Sum

Announce = Callable[[Preprocessing], None]


@dataclass(frozen=True)
class Fit:
    model: RiskModel
    rates: BaseRates
    curves: dict[str, Curve]


def fit(plan: Plan, sites: Sites, announce: Announce | None = None) -> Program[Fit]:
    study = plan.study
    (preprocessing, rates), context = yield from both(
        both(fit_preprocessing(plan, sites), base_rates(plan, sites)),
        network_class(study.model.kind).prepare(plan, sites),
    )
    if announce and sites == plan.roles.training:
        announce(preprocessing)
    encoding = Encoding(preprocessing=preprocessing, context=context)
    learners = {}
    for kind in study.kinds:
        network = encoding.network(study, kind)
        weights = network.first_weights(np.random.default_rng(study.seed), logit(rates.shares))
        learners[kind] = Learner(network, weights, rates.patients)
    yield from _rounds(study, sites, encoding, learners, rates)
    model = RiskModel(encoding=encoding, fitted={kind: own.kept for kind, own in learners.items()})
    model = yield from calibrate(plan, sites, model, rates)
    return Fit(model, rates, {kind: own.curve for kind, own in learners.items()})


def _rounds(
    study: Study, sites: Sites, encoding: Encoding, learners: dict[str, Learner], rates: BaseRates
) -> Program[None]:
    """One exchange a round. The tuning loss of the weights so far rides along."""
    training, patients = study.training, rates.patients
    rate = training.sampled_share(patients)
    # By Bernstein's inequality, a sample is as unlikely to pass this as the noise is.
    expected = rate * (patients + SURE * rates.noise)
    largest = expected + SURE * expected**0.5 + SURE**2 / 3
    for done in range(training.rounds + 1):
        active = {kind: own for kind, own in learners.items() if not own.stopped}
        if not active:
            return
        model = RiskModel(encoding=encoding, fitted={k: own.current for k, own in active.items()})
        update, last = Update(model=model, sampling_rate=rate), done == training.rounds
        checked = stops_early(study) and done and (last or done % training.check_every == 0)
        asks = [] if last else [Ask("training", update, sites, largest)]
        asks += [Ask("early stopping", TuningLoss(model=model), sites)] if checked else []
        sums = (yield asks) if asks else []

        # A loss over fewer sites cannot be compared with the others.
        if checked and sums[-1].sites == sites:
            count, *losses = sums[-1].values
            for own, loss in zip(active.values(), losses, strict=True):
                own.check(
                    done, loss * LOSS_CAP * len(study.predicted), count * len(study.predicted)
                )
        elif checked or last:
            for own in active.values():
                own.keep(done)
        if not last:
            _apply(study, update, sums[0], active, done, rate * patients)


def _apply(
    study: Study, update: Update, total: Sum, active: dict[str, Learner], done: int, expected: float
) -> None:
    result = update.read(study, total.values)
    # A noised count could be anything, so a private gradient is scaled by the expected one.
    batch = expected if study.private and not study.training.local_epochs else result.patients
    if batch > 0:
        for kind, own in active.items():
            own.curve.training[done] = result.losses[kind] / batch
            own.step(done, result.changes[kind] / batch)
