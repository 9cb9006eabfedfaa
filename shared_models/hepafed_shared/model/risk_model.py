"""A risk model: how patients are encoded, and each network's weights and calibration."""

import hashlib
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import Field, field_validator

from hepafed_shared.arrays import Array, Floats, Frozen, pack
from hepafed_shared.model.preprocessing import Preprocessing
from hepafed_shared.networks.registry import network_class
from hepafed_shared.study.schema import Study

if TYPE_CHECKING:
    from hepafed_shared.networks.network import Network

_NETWORKS: "dict[tuple[int, bytes, str], Network]" = {}


class Encoding(Frozen):
    """All that is learnt from the training rows before the first round."""

    preprocessing: Preprocessing
    context: dict[str, Array] = Field(default_factory=dict)
    """What the study's network built in `Network.prepare`."""

    @cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(pack(self)).digest()

    def network(self, study: Study, kind: str) -> "Network":
        if kind not in study.kinds:
            raise ValueError(f"the study trains no {kind!r} model")
        key = id(study), self.digest, kind  # The network holds the study, so its id is not reused.
        network = _NETWORKS.get(key) or network_class(kind)(study, self)
        if len(_NETWORKS) >= 1024:
            _NETWORKS.clear()
        _NETWORKS[key] = network
        return network


class Head(Frozen):
    """One outcome's Platt scaling, and the calibrated risk from which a patient is at high risk."""

    slope: float = 1.0
    intercept: float = 0.0
    threshold: float = Field(0.5, gt=0, lt=1)


class Fitted(Frozen):
    weights: Array
    heads: tuple[Head, ...]
    """One for each of `Study.predicted`."""

    @field_validator("weights")
    @classmethod
    def _flat(cls, weights: Floats) -> Floats:
        if weights.ndim != 1:
            raise ValueError("the weights must be one flat vector")
        return weights

    @cached_property
    def weights_digest(self) -> tuple[str, bytes]:
        return self.weights.dtype.str, hashlib.sha256(self.weights.tobytes()).digest()

    def calibrated(self, logits: Floats) -> Floats:
        slopes = np.array([head.slope for head in self.heads])
        with np.errstate(all="ignore"):
            return np.asarray(logits * slopes + [head.intercept for head in self.heads])


class RiskModel(Frozen):
    encoding: Encoding
    fitted: dict[str, Fitted]
    """By kind of network: the study's own first."""

    def only(self, kind: str) -> Self:
        """The model without its other networks, for a query that needs one."""
        return type(self)(encoding=self.encoding, fitted={kind: self.fitted[kind]})
