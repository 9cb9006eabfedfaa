"""A training round at a site, and the loss that early stopping watches.

The site takes the global weights, steps on Poisson samples of its rows and answers with its
weight change times its patients. With one step that is minus its gradient sum, so the sum over
sites is the pooled gradient. With more it is FedAvg, and with a proximal term FedProx.

Under differential privacy each patient's gradient is clipped on each path of each network. All
of them, with the patient's count and losses, form one vector under one bound.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field

from hepafed_shared.arrays import Floats, Ints
from hepafed_shared.models.neural.augmentation import augmented
from hepafed_shared.models.neural.gradients import Bounds, gradient_sum, steady_sum
from hepafed_shared.models.neural.network import Network, network_of
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.models.state import Encoding
from hepafed_shared.protocol.query import Query, RandomSource, Statistic
from hepafed_shared.protocol.rows import Cohort, Rows
from hepafed_shared.study.schema import Study
from hepafed_shared.study.settings import MOST_SITES

Trained = Literal["fit", "training"]

DEEP_BOUND = 0.5
"""Of the clipping norm, beside a linear path. Noise swamps the deep path first, so it gets less."""
TALLY_WEIGHT = 0.125
"""What a patient adds to the count, and at most to each loss, in clipping norms."""
LOSS_CAP = 4.0
"""A patient's mean loss over the heads counts up to this."""
LIMIT = 0.7
"""Without differential privacy, a layer's limit over the size of its changes in the last round."""
FIRST_LIMIT, LEAST_LIMIT, MOST_LIMIT = 1e-3, 1e-6, 1e9
USUAL_SQUARES, MOST_SQUARES = 1e3, 5e5
"""A large batch's squares are sent in units that keep them near the first, and count up to the
second. That leaves room in a word for their blur."""
DAMPING = 50.0
"""Patients added to a noised count that scales a local step, since the count may be near zero."""


def local_steps(study: Study, sampling_rate: float) -> int:
    return max(1, round(study.training.local_epochs / sampling_rate))


def bounds(study: Study, network: Network) -> Bounds | None:
    if not study.private:
        return None
    clip = study.privacy.clip_norm
    if not network.linear_size:
        return Bounds(0.0, clip)
    return Bounds(clip, clip * DEEP_BOUND if network.size > network.linear_size else 0.0)


@dataclass(frozen=True)
class Round:
    """A round's sum, taken apart."""

    patients: float
    losses: dict[str, float]
    changes: dict[str, Floats]
    limits: tuple[float, ...]
    """For the next round."""


@lru_cache(maxsize=1)
def _repeated(limits: tuple[float, ...], sizes: tuple[int, ...]) -> Floats:
    """The simulated sites of one process spread a round's limits once between them."""
    return np.repeat(np.array(limits, np.float32), sizes)


class Update(Query):
    """The answer is the count, each network's loss, and then each network's weight change.

    Without differential privacy, each layer's sum of squared changes comes before the changes.
    """

    model: RiskModel
    sampling_rate: float = Field(gt=0, le=1)
    cohort: Trained = "fit"
    layer_limits: tuple[Annotated[float, Field(ge=LEAST_LIMIT, le=MOST_LIMIT)], ...] = ()
    """Empty in the first round."""
    sites: int = Field(MOST_SITES, ge=1, le=MOST_SITES)
    """That are asked. Each blurs its own sums of squares in full, and not by its part."""

    def size(self, study: Study) -> int:
        networks = self._networks(study)
        for network, fitted in zip(networks, self.model.fitted.values(), strict=True):
            network.check_state(fitted)
        return 1 + len(self._layers(study)) + sum(1 + network.size for network in networks)

    def sensitivity(self, study: Study) -> float:
        if not study.private:
            return math.inf
        tallies = [_tally_weight(study)] * (1 + len(self.model.fitted))
        paths = [b for network in self._networks(study) for b in bounds(study, network) or ()]
        return math.hypot(*tallies, *paths)

    def answer(self, rows: Rows, source: RandomSource) -> Floats:
        answer = self._train(rows, source)
        if sizes := self._layers(rows.study):
            ends = pairwise(accumulate(sizes, initial=len(answer) - sum(sizes)))
            squares = np.array([answer[a:b] @ answer[a:b] for a, b in ends])
            sent = np.minimum(squares / self._units(rows.study), MOST_SQUARES)
            # Steps that have diverged still do not fit, and so end the study with that message.
            self._parts(rows.study, answer)[2][:] = np.where(squares < MOST_LIMIT**2, sent, np.inf)
        return answer

    def _train(self, rows: Rows, source: RandomSource) -> Floats:
        weights = [fitted.weights for fitted in self.model.fitted.values()]
        steps = local_steps(rows.study, self.sampling_rate)
        if steps == 1:
            return self._step(rows, weights, source)
        training, first = (
            rows.study.training,
            1 + len(self.model.fitted) + len(self._layers(rows.study)),
        )
        flat, ends = np.concatenate(weights), np.cumsum(list(map(len, weights)))[:-1]
        tallies, change = np.zeros(first), np.zeros(len(flat))
        for _ in range(steps):
            step = source.noised(self._step(rows, np.split(flat + change, ends), source))
            patients = max(0.0, step[0] / _tally_weight(rows.study))
            patients = patients + DAMPING if rows.study.private else patients
            if patients:
                descent = step[first:] / patients - training.proximal * change
                change += training.local_learning_rate * descent
            tallies += np.r_[patients * _tally_weight(rows.study), step[1:first]] / steps
        return np.concatenate([tallies, change * tallies[0] / _tally_weight(rows.study)])

    def limits(self, study: Study) -> Floats:
        """A unit that few patients reach, or a level that few of the sample have, cannot be sized.
        So no site may move a weight by more than the noise on it."""
        sizes = self._layers(study)
        return _repeated(self.layer_limits or (FIRST_LIMIT,) * len(sizes), sizes)

    def blur(self, study: Study, answer: Floats) -> Floats:
        _, losses, squares, *_ = self._parts(study, answer)
        return np.asarray(
            np.r_[0, np.full(len(losses), _tally_weight(study)), squares * self.sites**0.5]
        )

    def read(self, study: Study, total: Floats) -> Round:
        kinds, unit = list(self.model.fitted), _tally_weight(study)
        count, losses, squares, *changes = self._parts(study, total)
        last = np.square(self.layer_limits or FIRST_LIMIT)  # It steadies the blurred squares.
        squares = squares.clip(0) * self._units(study)
        limits = np.sqrt((last + LIMIT**2 * squares / self._layers(study)) / 2)
        return Round(
            float(count[0] / unit),
            dict(zip(kinds, map(float, losses * LOSS_CAP / unit), strict=True)),
            dict(zip(kinds, changes, strict=True)),
            tuple(limits.clip(LEAST_LIMIT, MOST_LIMIT).tolist()),
        )

    def _step(self, rows: Rows, weights: Sequence[Floats], source: RandomSource) -> Floats:
        """The count, losses and negative gradient sums of one Poisson sample."""
        study, encoding, random = rows.study, self.model.encoding, source.random
        patients = len(rows.of(self.cohort))
        sample = np.flatnonzero(random.random(patients) < self.sampling_rate)
        answer = np.zeros(self.size(study))
        # A secret sample is filled up to one size, so that the answer's time does not give it away.
        filled = _capacity(patients, self.sampling_rate) if study.private and source.timed else None
        if not len(sample) and filled is None:
            return answer
        count, losses, _, *changes = self._parts(study, answer)
        count[0] = len(sample) * _tally_weight(study)
        for index, kind in enumerate(self.model.fitted):
            loss, gradient = _totals(
                rows, self.cohort, encoding, kind, weights[index], sample, filled, random
            )
            losses[index] = loss * _tally_weight(study)
            np.negative(gradient, out=changes[index])
        return answer

    def _parts(self, study: Study, vector: Floats) -> list[Floats]:
        """Views of the count, the losses, the squares, and each network's weight change."""
        sizes = [1, len(self.model.fitted), len(self._layers(study))]
        sizes += [network.size for network in self._networks(study)]
        return [vector[start:end] for start, end in pairwise(accumulate(sizes, initial=0))]

    def _layers(self, study: Study) -> tuple[int, ...]:
        """The weights in each layer whose squares are summed."""
        networks = [] if study.private else self._networks(study)
        return sum((own.layer_sizes for own in networks), ())

    def _units(self, study: Study) -> Floats:
        expected = np.square(self.layer_limits or FIRST_LIMIT) * np.array(self._layers(study))
        return np.asarray(np.maximum(expected / USUAL_SQUARES, 1))

    def _networks(self, study: Study) -> list[Network]:
        return [network_of(study, self.model.encoding, kind) for kind in self.model.fitted]


def _totals(
    rows: Rows,
    cohort: Cohort,
    encoding: Encoding,
    kind: str,
    weights: Floats,
    sample: Ints,
    filled: int | None,
    random: np.random.Generator,
) -> tuple[float, Floats]:
    """One network's sums over the sample: of the losses as shares of the cap, and the gradients."""
    study = rows.study
    network = network_of(study, encoding, kind)
    features, labels = network.tensors(rows, cohort)
    own = torch.as_tensor(weights, dtype=torch.float32, device=rows.device)
    filling = np.zeros(max(0, (filled or 0) - len(sample)), sample.dtype)
    drawn = torch.from_numpy(np.concatenate([sample, filling])).to(rows.device)
    x, y = features.index_select(0, drawn), labels.index_select(0, drawn)
    y[len(sample) :] = torch.nan  # Without a label, a row adds exactly zero.
    if network.augmented and (share := study.training.augmentation):
        x, y = augmented(network.encoding.preprocessing, x, y, share, random)
    if (limits := bounds(study, network)) and filled is not None:
        total, losses = steady_sum(network, own, x, y, random, limits)
    else:
        total, losses = gradient_sum(network, own, x, y, random, limits)
    capped = losses.div_(network.heads * LOSS_CAP).nan_to_num_().clamp_(0, 1).cpu().numpy()
    return float(capped.sum(dtype=np.float64)), total.cpu().numpy()


def _capacity(patients: int, sampling_rate: float) -> int:
    """A size that a Poisson sample passes with a chance under 10⁻⁹, by Bernstein's inequality."""
    expected, level = patients * sampling_rate, math.log(1e9)
    return min(patients, math.ceil(expected + math.sqrt(2 * expected * level) + 2 * level / 3))


def _tally_weight(study: Study) -> float:
    return TALLY_WEIGHT * study.privacy.clip_norm


class TuningLoss(Statistic):
    """The tuning rows' count, then each network's summed loss on them, as a share of the cap."""

    model: RiskModel
    few: bool = False
    """The tuning rows of all sites may be a small count, so the blur is as large as the cap."""

    def size(self, study: Study) -> int:
        return 1 + len(self.model.fitted)

    def sensitivity(self, study: Study) -> float:
        return math.inf  # It is never asked under differential privacy.

    def blur(self, study: Study, answer: Floats) -> Floats:
        return np.asarray(np.r_[0, np.full(len(answer) - 1, 1.0 if self.few else 0.25)])

    def tally(self, rows: Rows) -> Floats:
        totals = [float(len(rows.of("tuning")))]
        for kind, fitted in self.model.fitted.items():
            network = network_of(rows.study, self.model.encoding, kind)
            features, labels = network.tensors(rows, "tuning")
            logits = network.evaluate(fitted.weights, features)
            each = network.losses(logits, labels.nan_to_num(0.0), network.features_in(features))
            mean = each.masked_fill(labels.isnan(), 0).mean(1).double()
            totals.append(float((mean / LOSS_CAP).nan_to_num(1.0).clamp(0, 1).sum()))
        return np.array(totals)
