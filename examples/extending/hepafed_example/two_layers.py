"""A small model kind: one hidden layer, which learns what the spline model leaves over."""

from pydantic import Field
from torch import Tensor

from hepafed_shared.arrays import Frozen
from hepafed_shared.models.kind import ModelKind
from hepafed_shared.models.neural import rounds
from hepafed_shared.models.neural.layers import Pass
from hepafed_shared.models.neural.network import Network
from hepafed_shared.models.state import Encoding
from hepafed_shared.study.schema import Study


class TwoLayersSettings(Frozen):
    hidden: int = Field(32, ge=1, le=1024)


class TwoLayers(Network):
    title = "Two-layer network"
    Settings = TwoLayersSettings

    def __init__(self, study: Study, encoding: Encoding) -> None:
        super().__init__(study, encoding)
        hidden = TwoLayersSettings.model_validate(study.model.model_extra).hidden
        self.hidden = self.dense(self.width, hidden)
        self.output = self.dense(hidden, self.heads, gain=self.output_gain)

    def logits(self, run: Pass, features: Tensor) -> Tensor:
        hidden = run.dropout(run(self.hidden, features).relu(), 0.2)
        return run(self.output, hidden)


KIND = ModelKind(TwoLayers, rounds.TRAINER)
