"""The comorbidity graph network: equations 4 and 7 to 12 of Abolhasani, Xu, Hu and Huang,
JMIR Medical Informatics 2026;14:e91693. docs/graph-model.md lists where this departs from it.
"""

from dataclasses import asdict
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional

from hepafed_shared.arrays import Floats
from hepafed_shared.errors import HepafedError
from hepafed_shared.models.graph.chronicity import chronicity
from hepafed_shared.models.graph.counts import GroupCounts
from hepafed_shared.models.graph.graphs import Graphs
from hepafed_shared.models.graph.layout import Layout
from hepafed_shared.models.graph.settings import GraphSettings
from hepafed_shared.models.kind import ModelKind
from hepafed_shared.models.neural import rounds
from hepafed_shared.models.neural.layers import HE_GAIN, Pass, norm, sigmoid, softmax
from hepafed_shared.models.neural.network import Network
from hepafed_shared.models.state import Encoding
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.release import Release
from hepafed_shared.study.declarations import suggestion
from hepafed_shared.study.proposal import Roles, Sites
from hepafed_shared.study.schema import Study

LEAST_WEIGHT = 0.1
"""Negative influence factors cannot take a patient's weight in the loss below this."""


class GraphNetwork(Network):
    """After the preprocessed inputs, a patient's features are the group, each node's presence
    and each node's chronicity."""

    title = "Comorbidity graph model"
    Settings = GraphSettings
    augmented = False
    chunk = 512
    cpu_chunk = 256
    rows = 4
    recipes: ClassVar[dict[str, dict[str, dict[str, Any]]]] = {
        "default": {
            "training": {
                "threshold": "f1",
                "batch_size": 2048,
                "rounds": 40,
                "learning_rate": 0.005,
                "betas": (0.8, 0.95),
                "full_rate_patients": 1000,
            }
        },
        # 50 epochs of 160 steps at a constant rate.
        "paper": {
            "training": {
                "start": "scratch",
                "threshold": "f1",
                "batch_size": 128,
                "rounds": 8000,
                "learning_rate": 2.2e-4,
                "linear_learning_rate": 0.002,
                "final_rate_share": 1.0,
                "check_every": 160,
                "patience": 50,
            },
        },
    }

    def __init__(self, study: Study, encoding: Encoding) -> None:
        super().__init__(study, encoding)
        self.layout = layout = Layout.of(study)
        self.settings = settings = layout.settings
        self.graphs = Graphs.of(layout, encoding.context) if settings.graph else None
        self.targets = [study.predicted.index(name) for name in layout.targets]
        self.auxiliaries = [head for head in range(self.heads) if head not in self.targets]
        self.positive = [settings.positive_weights.get(name, 1.0) for name in study.predicted]
        # Counting events w times multiplies the best odds by w, so the loss adds log w, and the
        # network's own logits stay those of the true risk. Clipping takes most of w back by itself.
        self.shift = np.log(self.positive) * (not study.private)

        dense, token = self.dense, settings.widths[-1]
        self.linear = dense(self.width, self.heads, path="linear") if settings.linear_path else None
        self.tabular = [dense(*sizes) for sizes in pairwise((self.width, *settings.widths))]
        if self.graphs:
            sizes = (settings.dimensions + settings.fingerprint, token // 2, token)
            self.convolutions = [dense(*pair) for pair in pairwise(sizes)]
            self.projections = dense(token, 3 * token)
            self.merge = dense(2 * token, 2 * token)
        self.refine = dense(2 * token if self.graphs else token, token, gain=HE_GAIN)
        gain, auxiliaries = self.output_gain, len(self.auxiliaries)
        self.auxiliary = dense(token, auxiliaries, gain=gain) if auxiliaries else None
        self.hidden = dense(token + auxiliaries, token, gain=HE_GAIN)
        self.output = dense(token, len(self.targets), gain=gain)

    @classmethod
    def check(cls, study: Study) -> None:
        settings = Layout.of(study).settings
        if settings.widths[-1] % settings.attention_heads:
            raise HepafedError("model.attention_heads must divide the last of model.widths.")
        for name in settings.positive_weights:
            if name not in study.predicted:
                hint = suggestion(name, study.predicted)
                raise HepafedError(f"model.positive_weights: {name!r} is not predicted. {hint}")

    @classmethod
    def releases(cls, study: Study, roles: Roles) -> list[Release]:
        purpose = "each group's training patients by pair of conditions, and by outcome"
        times = len(roles.training_sets) * Layout.of(study).settings.graph
        return [Release("graphs", purpose, GroupCounts, roles.training_sets, times, share=10)]

    @classmethod
    def prepare(cls, plan: Plan, sites: Sites, encoding: Encoding) -> Program[dict[str, Floats]]:
        if "graphs" not in plan.releases:
            return {}
        total = yield from plan.ask("graphs", GroupCounts(encoding=encoding), sites)
        return asdict(Graphs.build(plan.study, total))

    @property
    def consulted(self) -> set[str]:
        """Also the inputs that training dropped but that still place a patient in a graph."""
        layout = self.layout
        placing = [*layout.nodes, *layout.durations, *(split.variable for split in layout.splits)]
        return {*super().consulted, *filter(None, placing)}

    def features(self, values: pd.DataFrame) -> Floats:
        group, present = self.layout.group_of(values), self.layout.presence(values)
        return np.column_stack([super().features(values), group, present, self._scales(values)])

    def patient_edges(self, values: pd.DataFrame) -> Floats:
        """Each patient's own graph: the group's edges among the conditions that the patient has,
        times the geometric mean of the two conditions' chronicity."""
        assert self.graphs
        root = np.sqrt(self._scales(values))
        edges = self.graphs.edges[self.layout.group_of(values)]
        return np.asarray(edges * root[:, :, None] * root[:, None])

    def logits(self, run: Pass, features: Tensor) -> Tensor:
        inputs = x = features[:, : self.width]
        for layer in self.tabular:
            x = run.dropout(norm(run(layer, x)).relu(), self.settings.dropout)
        if self.graphs:
            x = self._attend(run, torch.cat([x[:, None], self._tokens(run, features)], 1))
        x = run(self.refine, norm(x)).relu()
        logits = run(self.linear, inputs) if self.linear else x.new_zeros(len(x), self.heads)
        if self.auxiliary:
            logits = _added(logits, self.auxiliaries, run(self.auxiliary, x))
            whole = logits + run.start if self.start else logits
            x = torch.cat([x, sigmoid(whole[:, self.auxiliaries])], 1)
        hidden = run.dropout(run(self.hidden, x).relu(), self.settings.dropout)
        return _added(logits, self.targets, run(self.output, hidden))

    def losses(self, logits: Tensor, labels: Tensor, features: Tensor) -> Tensor:
        positive, shift = logits.new_tensor(self.positive), logits.new_tensor(self.shift)
        losses = functional.binary_cross_entropy_with_logits(
            logits + shift, labels, pos_weight=positive, reduction="none"
        )
        if not self.graphs:
            return losses
        group, present, _ = self._appended(features)
        burden = (present[..., None] * features.new_tensor(self.graphs.influence)[group]).sum(1)
        extra = (self.settings.influence_weight * burden).clamp(min=LEAST_WEIGHT - 1)
        return losses * _added(torch.ones_like(losses), self.targets, extra)

    def _scales(self, values: pd.DataFrame) -> Floats:
        if not self.settings.durations:
            return self.layout.presence(values)
        return chronicity(self.study, self.layout, self.encoding.preprocessing, values)

    def _appended(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        present, scales = features[:, self.width + 1 :].tensor_split(2, dim=1)
        return features[:, self.width].long(), present, scales

    def _tokens(self, run: Pass, features: Tensor) -> Tensor:
        """One for each node: its vector scaled for the patient, then the group's fingerprint."""
        assert self.graphs
        group, _, scales = self._appended(features)
        vectors = features.new_tensor(self.graphs.vectors)[group] * scales[..., None]
        prints = features.new_tensor(self.graphs.fingerprints)[group]
        x = torch.cat([vectors, prints[:, None].expand(-1, scales.shape[1], -1)], 2)
        for layer in self.convolutions:
            x = run(layer, x).relu()
        return x

    def _attend(self, run: Pass, tokens: Tensor) -> Tensor:
        """Self-attention over the tabular token and the nodes', down to it and their mean."""
        heads = self.settings.attention_heads
        projected = torch.unflatten(run(self.projections, tokens), 2, (3, heads, -1))
        query, key, value = projected.permute(2, 0, 3, 1, 4).contiguous()
        attention = softmax(query @ key.mT * query.shape[-1] ** -0.5)
        attended = (_pooled(attention) @ value).transpose(1, 2).flatten(1)
        return _pooled(tokens).flatten(1) + run(self.merge, attended)


def _pooled(x: Tensor) -> Tensor:
    """Of (..., tokens, channels), the first token and the mean of the others."""
    nodes = x.shape[-2] - 1
    shares = x.new_tensor([[1] + [0] * nodes, [0] + [1 / nodes] * nodes])
    return shares.expand(*x.shape[:-2], -1, -1) @ x


def _added(table: Tensor, columns: list[int], values: Tensor) -> Tensor:
    return table.index_add(1, torch.tensor(columns, device=table.device), values)


KIND = ModelKind(GraphNetwork, rounds.TRAINER)
