"""AI-AVB's augmentation: values dropped, values jittered and labels jittered."""

import numpy as np
import torch
from torch import Tensor

from hepafed_shared.protocol.preprocessing import NumberSummary, Preprocessing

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
    patients, width = len(features), preprocessing.width
    drops, shakes, relabels = random.random((3, patients, 1)) < chance
    numbers = np.array([isinstance(s, NumberSummary) for s in preprocessing.variables.values()])
    lost = (drops & (random.random((patients, len(numbers))) < DROPPED))[:, preprocessing.owners]
    first = np.diff(preprocessing.owners, prepend=-1) > 0  # A number's second column is its flag.
    jitter = random.normal(0, VALUE_JITTER, (patients, width)) * (
        numbers[preprocessing.owners] & first
    )
    keep = np.ones(features.shape, np.float32)
    shift = np.zeros(features.shape, np.float32)
    keep[:, :width] = ~lost
    shift[:, :width] = np.where(lost, preprocessing.usual, jitter * shakes)
    label_shift = random.uniform(-LABEL_JITTER, LABEL_JITTER, labels.shape) * relabels
    return (
        torch.addcmul(features.new_tensor(shift), features, features.new_tensor(keep)),
        labels + labels.new_tensor(label_shift),
    )
