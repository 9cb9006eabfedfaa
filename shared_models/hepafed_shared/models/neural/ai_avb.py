"""AI-AVB: residual stages, atrous pyramid pooling and feature fusion over a patient's variables.

From "Development of a deep learning model for guiding treatment decisions of acute variceal
bleeding in patients with cirrhosis". docs/methods.md lists where this departs from the paper.
"""

import math
from functools import partial
from itertools import pairwise, starmap
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor

from hepafed_shared.arrays import Frozen
from hepafed_shared.models.kind import ModelKind
from hepafed_shared.models.neural import rounds
from hepafed_shared.models.neural.layers import HE_GAIN, Pass, neighbours, norm, pool
from hepafed_shared.models.neural.network import Network
from hepafed_shared.models.state import Encoding
from hepafed_shared.study.schema import Study

BLOCKS = (2, 3, 6)
DILATIONS = (1, 3, 5, 7)
Width = Annotated[int, Field(ge=4, le=256)]


class AiAvbSettings(Frozen):
    widths: tuple[Width, Width, Width] = (16, 32, 64)
    head: Width = 64
    dropout: float = Field(0.4, ge=0, lt=1)
    linear_path: bool = False
    normalize: bool = False
    """Layer normalization steadies a high learning rate, but at a low one it mutes the patient."""


class AiAvb(Network):
    title = "AI-AVB"
    Settings = AiAvbSettings
    cpu_chunk = 32
    rows = 4
    recipes: ClassVar[dict[str, dict[str, dict[str, Any]]]] = {
        "default": {
            "training": {
                "learning_rate": 0.006,
                "betas": (0.8, 0.95),
                "full_rate_patients": 1000,
                "max_epochs": 15.0,
            }
        },
        # 80 epochs of 10 steps, annealed from 0.1 to 0.0002 and restarted every 8 epochs.
        "paper": {
            "model": {"normalize": True},
            "training": {
                "start": "scratch",
                "max_missing": 0.2,
                "sampling_rate": 0.1,
                "rounds": 800,
                "restart_every": 80,
                "learning_rate": 0.1,
                "check_every": 10,
                "patience": 16,
            },
        },
    }

    def __init__(self, study: Study, encoding: Encoding) -> None:
        super().__init__(study, encoding)
        settings = AiAvbSettings.model_validate(study.model.model_extra)
        widths, head = settings.widths, settings.head
        dense = partial(self.dense, gain=1 if settings.normalize else HE_GAIN)
        self.dropout = settings.dropout
        self.norm = norm if settings.normalize else lambda x: x
        self.linear = dense(self.width, self.heads, path="linear") if settings.linear_path else None

        # A position is a variable, and the stem gives it channels from its own columns alone.
        positions = len(encoding.preprocessing.variables)
        self.own = torch.tensor(encoding.preprocessing.owners) == torch.arange(positions)[:, None]
        self.chunk = self.rows * max(1, min(self.chunk, 2**22 // self.own.numel()) // self.rows)
        self.stem = dense(self.width, widths[0], gain=self.width**0.5)

        self.widen = [None, *(dense(narrow, wide) for narrow, wide in pairwise(widths))]
        self.stages = [
            [
                tuple(starmap(self.dense, [(w, w // 2), (3 * (w // 2), w // 2), (w // 2, w)]))
                for _ in range(n)
            ]
            for w, n in zip(widths, BLOCKS, strict=True)
        ]
        # Features are flattened, not averaged, or the head could not tell the variables apart.
        thin, flat = head // 4, []
        for _ in widths:
            positions = math.ceil(positions / _stride(positions))
            flat.append(math.ceil(positions / 2) * thin)
        self.atrous = [dense(3 * widths[2], thin) for _ in DILATIONS]
        self.pyramid = (
            dense(4 * thin, head),
            dense(head, thin),
            dense(flat[2], head),
            dense(head, head),
        )
        self.fusions = [
            (dense(3 * width, thin), dense(size, head), dense(head, head))
            for width, size in zip(reversed(widths), reversed(flat), strict=True)
        ]
        self.hidden = dense(4 * head, head)
        self.output = dense(head, self.heads, gain=self.output_gain)

    def logits(self, run: Pass, features: Tensor) -> Tensor:
        stages = self._stages(run, features)
        fused = [self._pyramid(run, stages[-1])]
        for (shrink, flatten, mix), stage in zip(self.fusions, reversed(stages), strict=True):
            small = run(flatten, run(shrink, neighbours(pool(stage, 2))).relu().flatten(1))
            fused.append(run(mix, self.norm(small + fused[-1])).relu())
        hidden = run(self.hidden, self.norm(torch.cat(fused, dim=1))).relu()
        deep = run(self.output, run.dropout(hidden, self.dropout))
        return deep + run(self.linear, features) if self.linear else deep

    def _stages(self, run: Pass, features: Tensor) -> list[Tensor]:
        own = self.own = self.own.to(features)
        x, stages = run(self.stem, features[:, None] * own), []
        for widen, blocks in zip(self.widen, self.stages, strict=True):
            x = run(widen, x) if widen else x
            for reduce, convolve, expand in blocks:
                branch = run(reduce, self.norm(x)).relu()
                branch = run(convolve, neighbours(branch)).relu()
                x = x + run.dropout(run(expand, branch), self.dropout)
            x = pool(x, _stride(x.shape[1]))
            stages.append(x)
        return stages

    def _pyramid(self, run: Pass, x: Tensor) -> Tensor:
        x = self.norm(x)
        scales = zip(self.atrous, DILATIONS, strict=True)
        x = torch.cat([run(layer, neighbours(x, dilation)) for layer, dilation in scales], 2).relu()
        first, second, third, fourth = self.pyramid
        x = run(second, pool(run(first, pool(self.norm(x), 1)).relu(), 2)).relu().flatten(1)
        return run(fourth, run(third, self.norm(x)).relu()).relu()


def _stride(positions: int) -> int:
    """Positions are halved only while the widest dilation would still reach one."""
    return 2 if positions > 2 * max(DILATIONS) else 1


KIND = ModelKind(AiAvb, rounds.TRAINER)
