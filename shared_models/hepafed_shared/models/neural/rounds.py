"""Trains a network in rounds: what a site may be asked, and the coordinator's loop.

By default the spline model is fitted first, and the network learns what that leaves over. Under
differential privacy noise swamps so many weights, and the rounds mostly learn the bias of clipping.
So a private study takes rounds only where it has a sampling rate, and else keeps the spline model.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import logit

from hepafed_shared.models import calibration
from hepafed_shared.models.additive import Spline
from hepafed_shared.models.base_rates import BaseRates
from hepafed_shared.models.fitting import Fitting
from hepafed_shared.models.kind import Trainer, Training
from hepafed_shared.models.neural.learner import Curve, Learner, rate_share
from hepafed_shared.models.neural.network import START, Network, network_of
from hepafed_shared.models.neural.update import LOSS_CAP, Trained, TuningLoss, Update, local_steps
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.models.state import Fitted, Head
from hepafed_shared.models.timelines import timed
from hepafed_shared.protocol.plan import SURE
from hepafed_shared.protocol.program import Ask, Program
from hepafed_shared.protocol.query import Sum
from hepafed_shared.protocol.release import Release
from hepafed_shared.study.proposal import Roles, Sites
from hepafed_shared.study.schema import Study

_CLOSING = 0.1
"""The last rounds take in the tuning rows too: this share of them, at this share of the rate."""


def _takes_rounds(study: Study) -> bool:
    return not study.private or study.training.sampling_rate is not None


def _regressions_share(study: Study) -> float:
    if study.training.start == "scratch":
        return 30 * bool(timed(study))
    return 100 if _takes_rounds(study) else 110


def stops_early(study: Study) -> bool:
    """Under differential privacy the tuning loss is too noisy to repay its share of the budget."""
    return bool(study.validation.tuning_share) and not study.private


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    if not _takes_rounds(study):
        return
    training, sets, rate = study.training, roles.training_sets, study.training.sampling_rate
    yield Release(
        "training",
        "a change to the model's weights, with the number of patients and the loss behind it",
        Update,
        sets,
        times=(training.rounds + training.spare_rounds) * len(sets),
        fixed={"sampling_rate": rate} if rate else {},
        share=100,
        skippable=True,
        fewest=training.min_sites,
        sampling_rate=rate or 1.0,
        local_steps=local_steps(study, rate or 1.0),
    )
    checks = training.rounds // training.check_every + 2 + training.spare_rounds
    yield Release(
        "early stopping",
        "the model's loss on the tuning rows",
        TuningLoss,
        sets,
        times=checks * len(sets) * stops_early(study),
        fewest=training.min_sites,
    )
    yield from calibration.releases(study, roles)


def fit(fitting: Fitting, network: Network, rates: BaseRates) -> Program[Training[Curve]]:
    torch.set_num_threads(1)  # So that a run resumes to the same bits on any number of cores.
    study, encoding = network.study, network.encoding
    if study.training.start == "spline":
        spline = yield from Spline(study, encoding).fit(fitting, rates, borrowing=True)
        encoding = encoding.with_context({START: spline.weights})
        network = network_of(study, encoding, study.model.kind)
    weights = network.first_weights(np.random.default_rng(study.seed), logit(rates.shares))
    if not _takes_rounds(study):
        # With every weight at zero the network adds nothing, however its last layer would start.
        return Training(
            encoding, Fitted(weights=0 * weights, heads=(Head(),) * network.heads), Curve()
        )

    tuned = stops_early(study) or not network.start
    cohort: Trained = "fit" if tuned else "training"
    patients = rates.patients * (1 - study.validation.tuning_share * tuned)
    rounds = _Rounds(fitting.sites, network, Learner(network, weights, patients), patients, rates)
    count = study.training.rounds_for(patients)
    closing = int(count * _CLOSING) if network.start and tuned else 0
    yield from rounds.run(cohort, count - closing)
    yield from rounds.close(closing)
    model = yield from calibration.calibrate(
        fitting.plan, fitting.sites, rounds.model(rounds.learner.shrunk()), rates
    )
    return Training(encoding, model.fitted[study.model.kind], rounds.learner.curve)


@dataclass
class _Rounds:
    sites: Sites
    network: Network
    learner: Learner
    patients: float
    """Those that are trained on before the closing rounds."""
    rates: BaseRates
    limits: tuple[float, ...] = ()

    def model(self, fitted: Fitted) -> RiskModel:
        return RiskModel(
            encoding=self.network.encoding, fitted={self.network.study.model.kind: fitted}
        )

    def run(self, cohort: Trained, rounds: int) -> Program[None]:
        """One exchange a round. The tuning loss of the weights so far rides along."""
        study, learner = self.network.study, self.learner
        tuning = self.rates.patients * study.validation.tuning_share
        few = tuning < 3 * study.privacy.min_cell + 10
        for done in range(rounds + 1):
            last, due = done == rounds, done % study.training.check_every == 0
            checked = stops_early(study) and (last or (due and (done or self.network.start)))
            asks = [] if last else [self._update(cohort)]
            if checked:
                asks.append(
                    Ask(
                        "early stopping",
                        TuningLoss(model=self.model(learner.current), few=few),
                        self.sites,
                    )
                )
            sums = (yield asks) if asks else []
            # A loss over fewer sites cannot be compared with the others.
            if checked and sums[-1].sites == self.sites:
                count, loss = sums[-1].values * len(study.predicted)
                learner.check(done, loss * LOSS_CAP, count)
            elif checked or last:
                learner.keep(done)
            if learner.stopped:
                return
            if not last:
                self._apply(asks[0], sums[0], done, rate_share(study.training, done, rounds))

    def close(self, rounds: int) -> Program[None]:
        """Goes on from the kept weights, unless those are the ones that it started with."""
        if not (rounds and (kept := self.learner.curve.kept)):
            return
        self.learner.rewind()
        after = max(self.learner.curve.training, default=kept) + 1
        for done in range(rounds):
            (total,) = yield [ask := self._update("training")]
            self._apply(ask, total, after + done, 2 * _CLOSING * (1 - done / rounds))
        self.learner.keep(kept)

    def _update(self, cohort: Trained) -> Ask:
        training = self.network.study.training
        rate = training.sampled_share(self.patients)
        # By Bernstein's inequality, a sample is as unlikely to pass this as the noise is. It is
        # taken of all training rows, since the tuning rows' share of them is itself by chance.
        expected = rate * (self.rates.patients + SURE * self.rates.noise)
        largest = expected + SURE * expected**0.5 + SURE**2 / 3
        update = Update(
            model=self.model(self.learner.current),
            sampling_rate=rate,
            cohort=cohort,
            layer_limits=self.limits,
            sites=len(self.sites),
        )
        return Ask("training", update, self.sites, largest, losses=self.learner.curve.lines())

    def _apply(self, ask: Ask, total: Sum, done: int, rate: float) -> None:
        study, update = self.network.study, ask.query
        assert isinstance(update, Update)
        result, kind = update.read(study, total.values), study.model.kind
        # A noised count could be anything, so a private gradient is scaled by the expected one.
        noised = study.private and not study.training.local_epochs
        batch = update.sampling_rate * self.patients if noised else result.patients
        if batch > 0 and not total.withheld:
            self.limits = result.limits
            self.learner.curve.training[done] = max(result.losses[kind] / batch, 0)
            self.learner.step(rate, result.changes[kind] / batch)


TRAINER = Trainer("rounds", fit, releases, _regressions_share)
