"""Logistic regression: the yardstick that every study fits beside its own model."""

from torch import Tensor

from hepafed_shared.models.kind import ModelKind
from hepafed_shared.models.neural import rounds
from hepafed_shared.models.neural.layers import Pass
from hepafed_shared.models.neural.network import Network
from hepafed_shared.models.state import Encoding
from hepafed_shared.study.schema import Study


class Logistic(Network):
    title = "Logistic regression"
    augmented = False
    chunk = 4096

    def __init__(self, study: Study, encoding: Encoding) -> None:
        super().__init__(study, encoding)
        self.linear = self.dense(self.width, self.heads, path="linear")

    def logits(self, run: Pass, features: Tensor) -> Tensor:
        return run(self.linear, features)


KIND = ModelKind(Logistic, rounds.TRAINER)
