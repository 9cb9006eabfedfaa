"""The comorbidity graph network in plain torch.nn modules, which Opacus can wrap.

It shares no forward code with the product. `StockGraph(network, weights)` copies a network's sizes,
graphs and weights; it needs the default parts: the linear path, the graphs and an auxiliary task.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from hepafed_shared.models.graph.network import LEAST_WEIGHT, GraphNetwork


class StockGraph(nn.Module):
    def __init__(self, network: GraphNetwork, weights: Tensor) -> None:
        super().__init__()
        assert network.graphs and network.linear and network.auxiliary
        settings, graphs, token = network.settings, network.graphs, network.settings.widths[-1]
        self.width, self.nodes = network.width, len(network.layout.nodes)
        self.heads, self.strength = settings.attention_heads, settings.influence_weight
        self.targets, self.auxiliaries = network.targets, network.auxiliaries
        self.order = torch.tensor(self.targets + self.auxiliaries).argsort().tolist()
        # Plain attributes, since Opacus refuses a module with buffers.
        self.vectors, self.fingerprints, self.influence, self.positive = (
            weights.new_tensor(array)
            for array in (graphs.vectors, graphs.fingerprints, graphs.influence, network.positive)
        )
        self.shift = weights.new_tensor(network.shift)

        self.linear = nn.Linear(self.width, network.heads)
        self.tabular = nn.Sequential()
        for narrow, wide in zip((self.width, *settings.widths), settings.widths, strict=False):
            plain_norm = nn.LayerNorm(wide, elementwise_affine=False)
            self.tabular.extend(
                [nn.Linear(narrow, wide), plain_norm, nn.ReLU(), nn.Dropout(settings.dropout)]
            )
        self.convolutions = nn.Sequential(
            nn.Conv1d(settings.dimensions + settings.fingerprint, token // 2, 1),
            nn.ReLU(),
            nn.Conv1d(token // 2, token, 1),
            nn.ReLU(),
        )
        self.projections = nn.Linear(token, 3 * token)
        self.merge = nn.Linear(2 * token, 2 * token)
        self.refine = nn.Sequential(
            nn.LayerNorm(2 * token, elementwise_affine=False),
            nn.Linear(2 * token, token),
            nn.ReLU(),
        )
        self.auxiliary = nn.Linear(token, len(self.auxiliaries))
        self.main = nn.Sequential(
            nn.Linear(token + len(self.auxiliaries), token),
            nn.ReLU(),
            nn.Dropout(settings.dropout),
            nn.Linear(token, len(self.targets)),
        )
        parameters = list(self.parameters())
        for own, part in zip(
            parameters, weights.split([p.numel() for p in parameters]), strict=True
        ):
            own.data = part.view(-1, len(own)).T.reshape(own.shape).clone()

    def forward(self, features: Tensor) -> Tensor:
        inputs, group, _, chronicity = self._parts(features)
        vectors = self.vectors[group].mT * chronicity[:, None]
        prints = self.fingerprints[group, :, None].expand(-1, -1, self.nodes)
        nodes = self.convolutions(torch.cat([vectors, prints], 1)).mT
        tokens = torch.cat([self.tabular(inputs)[:, None], nodes], 1)
        query, key, value = (
            part.unflatten(2, (self.heads, -1)).transpose(1, 2)
            for part in self.projections(tokens).chunk(3, dim=2)
        )
        attended = functional.scaled_dot_product_attention(query, key, value)
        before, after = (
            torch.cat([x[:, 0], x[:, 1:].mean(1)], 1)
            for x in (tokens, attended.transpose(1, 2).flatten(2))
        )
        refined, linear = self.refine(before + self.merge(after)), self.linear(inputs)
        death = linear[:, self.auxiliaries] + self.auxiliary(refined)
        symptoms = linear[:, self.targets] + self.main(torch.cat([refined, death.sigmoid()], 1))
        return torch.cat([symptoms, death], 1)[:, self.order]

    def loss(self, logits: Tensor, labels: Tensor, features: Tensor) -> Tensor:
        """Summed over the patients and their known labels."""
        _, group, present, _ = self._parts(features)
        burden = torch.einsum("pn,pnt->pt", present, self.influence[group])
        weights = (~labels.isnan()).to(logits)
        weights[:, self.targets] *= (1 + self.strength * burden).clamp(min=LEAST_WEIGHT)
        odds, y = logits + self.shift, labels.nan_to_num()
        likelihood = self.positive * y * functional.logsigmoid(odds)
        return -(weights * (likelihood + (1 - y) * functional.logsigmoid(-odds))).sum()

    def _parts(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        inputs, group, present, chronicity = features.split([self.width, 1, *[self.nodes] * 2], 1)
        return inputs, group[:, 0].long(), present, chronicity
