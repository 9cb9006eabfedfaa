"""Trains networks in rounds: what a site may be asked, and the coordinator's loop."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch
from scipy.special import logit

from hepafed_shared.models.base_rates import BaseRates
from hepafed_shared.models.kind import Trainer
from hepafed_shared.models.neural.learner import Curve, Learner
from hepafed_shared.models.neural.network import Network
from hepafed_shared.models.neural.update import LOSS_CAP, TuningLoss, Update, local_steps
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.models.state import Encoding, Fitted
from hepafed_shared.protocol.plan import SURE, Plan
from hepafed_shared.protocol.program import Ask, Program
from hepafed_shared.protocol.query import Sum
from hepafed_shared.protocol.release import Release
from hepafed_shared.study.proposal import Roles, Sites
from hepafed_shared.study.schema import Study


def stops_early(study: Study) -> bool:
    """Under differential privacy the tuning loss is too noisy to repay its share of the budget."""
    return bool(study.validation.tuning_share) and not study.private


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    training, sets, rate = study.training, roles.training_sets, study.training.sampling_rate
    yield Release(
        "training",
        "a change to the model's weights, with the number of patients and the loss behind it",
        Update,
        sets,
        times=(training.rounds + training.spare_rounds) * len(sets),
        fixed={"sampling_rate": rate} if rate else {},
        share=100,
        fewest=training.min_sites,
        sampling_rate=rate or 1.0,
        local_steps=local_steps(study, rate or 1.0),
    )
    checks = training.rounds // training.check_every + 1 + training.spare_rounds
    yield Release(
        "early stopping",
        "the model's loss on the tuning rows",
        TuningLoss,
        sets,
        times=checks * len(sets) * stops_early(study),
        fewest=training.min_sites,
    )


def fit(
    plan: Plan, sites: Sites, networks: Mapping[str, Network], rates: BaseRates
) -> Program[tuple[dict[str, Fitted], dict[str, Curve]]]:
    torch.set_num_threads(1)  # So that a run resumes to the same bits on any number of cores.
    study, learners = plan.study, {}
    for kind, network in networks.items():
        weights = network.first_weights(np.random.default_rng(study.seed), logit(rates.shares))
        learners[kind] = Learner(network, weights, rates.patients)
    yield from _rounds(study, sites, network.encoding, learners, rates)
    kept = {kind: own.kept for kind, own in learners.items()}
    return kept, {kind: own.curve for kind, own in learners.items()}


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
    if batch > 0 and not total.withheld:
        for kind, own in active.items():
            own.curve.training[done] = result.losses[kind] / batch
            own.step(done, result.changes[kind] / batch)


TRAINER = Trainer("rounds", releases, fit)
