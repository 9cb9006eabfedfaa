"""The study file's [validation], [model], [training] and [privacy] sections."""

import math
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, StrictFloat, StrictInt, field_validator, model_validator

from hepafed_shared.arrays import Frozen
from hepafed_shared.study.columns import Name, Selection

FEWEST_SITES = 3
"""A sum over fewer sites is too close to one site's own answer."""
MOST_SITES = 1000
MOST_SITES_LEFT_OUT = 100
"""One at a time, each with a model of its own."""

Memory = Annotated[StrictFloat, Field(ge=0, lt=1)]
Recalibration = Literal["intercept", "slope"]


class Validation(Frozen):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    held_out: tuple[Name, ...] = ()
    """Sites that are never trained on: the external validation."""
    internal_share: StrictFloat = Field(0.2, ge=0, lt=1)
    tuning_share: StrictFloat = Field(0.1, ge=0, lt=1)
    """The share of the training rows kept for early stopping, calibration and thresholds."""
    folds: int | Literal["sites"] = 0
    """Cross-validation over the training sites: so many folds, one for each site, or 0 for none."""
    recalibrate: Recalibration | None = Field(None, exclude_if=lambda what: not what)
    """Refits a finished model's intercept, or its intercept and its slope, to these patients."""

    @field_validator("folds", mode="plain")
    @classmethod
    def _a_number_or_sites(cls, folds: object) -> object:
        text = f"{folds}".strip().lower()
        if text != "sites" and not (text.isdecimal() and int(text) <= 30):
            raise ValueError('give a whole number up to 30, or "sites" to leave out one at a time')
        return text if text == "sites" else int(text)

    @property
    def most_folds(self) -> int:
        return MOST_SITES_LEFT_OUT if self.folds == "sites" else self.folds


class Model(Frozen):
    """The kind of model. The other keys are that kind's own, and it checks them."""

    model_config = ConfigDict(extra="allow")

    kind: Name = "ai-avb"


class Training(Frozen):
    include: Selection | None = None
    """The patients that the model is built and validated on. The default is all."""
    recipe: Literal["default", "paper"] = "default"
    """The network's own values for the keys that the study leaves unset."""
    start: Literal["spline", "scratch"] = "spline"
    """By default a network learns only what the spline model leaves over."""
    rounds: StrictInt = Field(60, ge=1, le=20_000)
    max_epochs: StrictFloat | None = Field(None, gt=0)
    """A small cohort takes fewer rounds, so as to see each patient about this often at most."""
    batch_size: StrictInt = Field(512, ge=1)
    """Expected patients a step over all sites, where `sampling_rate` is not set."""
    sampling_rate: StrictFloat | None = Field(None, gt=0, le=1)
    local_epochs: StrictFloat = Field(0, ge=0, le=100)
    """0 takes one step a round, as pooled training does. Above 0 is FedAvg."""
    local_learning_rate: StrictFloat = Field(0.1, gt=0, le=10)
    proximal: StrictFloat = Field(0, ge=0)
    """FedProx's μ."""
    learning_rate: StrictFloat = Field(0.001, gt=0)
    full_rate_patients: StrictInt = Field(2000, ge=1)
    """A network with a start or a linear path learns slower in proportion below so many."""
    linear_learning_rate: StrictFloat = Field(0.05, gt=0)
    final_rate_share: StrictFloat = Field(0.002, ge=0, le=1)
    """Cosine annealing ends at this share of each learning rate."""
    restart_every: StrictInt = Field(0, ge=0)
    betas: tuple[Memory, Memory] = (0.9, 0.999)
    """Adam's: the share of its mean gradient, and of the mean square, that a round keeps."""
    weight_decay: StrictFloat = Field(0.01, ge=0)
    ridge: StrictFloat = Field(1.0, ge=0)
    """The precision of a normal prior on a linear model's coefficients: scikit-learn's 1/C."""
    augmentation: StrictFloat = Field(0.5, ge=0, le=1)
    check_every: StrictInt = Field(5, ge=1)
    """Rounds between measurements of the loss on the tuning rows."""
    patience: StrictInt = Field(6, ge=1)
    """Training stops after this many checks in a row that are worse than the best."""
    threshold: Literal["youden", "f1"] = "youden"
    """What the threshold between low and high risk maximizes."""
    max_missing: StrictFloat = Field(1.0, ge=0, le=1)
    """A variable that is missing in more than this share of the training rows is dropped."""
    min_sites: StrictInt | None = Field(None, ge=FEWEST_SITES)
    """Lets a round go on without missing sites. By default the study waits for all."""

    @model_validator(mode="after")
    def _proximal_has_steps(self) -> Self:
        if self.proximal and not self.local_epochs:
            raise ValueError("proximal acts on local steps, so it needs local_epochs above 0")
        if self.proximal * self.local_learning_rate > 1:
            raise ValueError("proximal times local_learning_rate above 1 would overshoot")
        return self

    @property
    def spare_rounds(self) -> int:
        """How many rounds may be given up on when a site goes missing. Then the study waits."""
        return -(-self.rounds // 10) if self.min_sites else 0

    def rounds_for(self, patients: float) -> int:
        passes = max(self.sampled_share(patients), self.local_epochs)
        return min(
            self.rounds, math.ceil(self.max_epochs / passes if self.max_epochs else self.rounds)
        )

    def sampled_share(self, patients: float) -> float:
        """Each patient's chance of being in a step's sample."""
        return self.sampling_rate or min(1.0, self.batch_size / patients)


class Privacy(Frozen):
    epsilon: StrictFloat | None = Field(None, ge=0.05, le=50)
    """The whole study's budget at each site. Without it there is no differential privacy."""
    delta: StrictFloat = Field(1e-5, ge=1e-9, le=1e-2)
    noise: Literal["shared", "per-site"] = "shared"
    colluders: StrictInt = Field(1, ge=0)
    min_cell: StrictInt = Field(5, ge=1)
    clip_norm: StrictFloat = Field(0.5, ge=0.01, le=100)
