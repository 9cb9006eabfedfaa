"""AI-AVB's augmentation: values dropped, values jittered and labels jittered."""

import numpy as np
import torch
from torch import Tensor

from hepafed_shared.protocol.preprocessing import Preprocessing

DROPPED = 0.1
"""The chance that an augmented patient loses a variable, which is then imputed."""
VALUE_JITTER = 0.1
"""In standard deviations of the variable."""
LABEL_JITTER = 0.05
"""Either way, so that the risks which the network learns stay unbiased."""


def augmented(
    preprocessing: Preprocessing,
    features: Tensor,
    labels: Tensor,
    chance: float,
    random: np.random.Generator,
) -> tuple[Tensor, Tensor]:
    """Applies each of the three to each patient with probability `chance`."""
    patients, width, numbers = len(features), preprocessing.width, preprocessing.numbers
    drops, shakes, relabels = random.random((3, patients, 1)) < chance
    chances = random.random((patients, len(preprocessing.variables)))
    lost = (drops & (chances < DROPPED)).take(preprocessing.owners, axis=1)
    jitter = random.normal(0, VALUE_JITTER, (patients, width)) * (numbers & shakes)
    keep, shift = np.ones(features.shape, np.float32), np.zeros(features.shape, np.float32)
    keep[:, :width] = ~lost
    shift[:, :width] = np.where(lost, preprocessing.usual, jitter)
    label_shift = random.uniform(-LABEL_JITTER, LABEL_JITTER, labels.shape) * relabels
    keeping, shifting, relabelling = (
        torch.from_numpy(own).to(features) for own in (keep, shift, label_shift)
    )
    return torch.addcmul(shifting, features, keeping), labels + relabelling
