"""One training step, plain or in one of Opacus's modes, and a trial to find the fastest."""

import time
import warnings
from collections.abc import Callable, Sequence

import torch
from opacus import PrivacyEngine
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

PLAIN, MODES = "plain", ("hooks", "ghost", "functorch", "ew")
Step = Callable[[Tensor, Tensor], None]


class KnownLabelsLoss(nn.Module):
    """Ghost clipping switches `reduction` off to get each patient's loss."""

    reduction = "mean"

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        each = functional.binary_cross_entropy_with_logits(
            logits, labels.nan_to_num(), (~labels.isnan()).float(), reduction="none"
        ).sum(1)
        return each.mean() if self.reduction == "mean" else each


def _contiguous_gradient(layer: nn.Module, inputs: object, output: Tensor) -> None:
    """Expanded weights fail on a convolution whose output's gradient is strided."""
    output.register_hook(Tensor.contiguous)


def stepper(
    network: nn.Module,
    mode: str,
    batch: int = 16,
    rate: float = 0.05,
    noise: float = 1.0,
    clip: float = 1.0,
) -> Step:
    """Opacus wraps the network once, and the step is then used again and again."""
    optimizer, loss = torch.optim.SGD(network.parameters(), rate), KnownLabelsLoss()
    if mode == "ew":
        for layer in network.modules():
            if isinstance(layer, nn.Conv1d):
                layer.register_forward_hook(_contiguous_gradient)
    if mode != PLAIN:
        warnings.filterwarnings("ignore", "Secure RNG|Full backward hook")
        network, optimizer, *ghost, _ = PrivacyEngine().make_private(
            module=network,
            optimizer=optimizer,
            criterion=loss,
            data_loader=DataLoader(TensorDataset(torch.zeros(batch)), batch),
            noise_multiplier=noise,
            max_grad_norm=clip,
            poisson_sampling=False,
            grad_sample_mode=mode,
        )
        loss = ghost[0] if ghost else loss

    def step(features: Tensor, labels: Tensor) -> None:
        optimizer.zero_grad(set_to_none=True)
        loss(network(features), labels).backward()
        optimizer.step()

    return step


def mode_times(
    network: Callable[[], nn.Module], batches: Sequence[tuple[Tensor, Tensor]]
) -> dict[str, float | str]:
    """Each mode's best seconds for all of these batches, or why it fails on this network."""
    times: dict[str, float | str] = {}
    for mode in MODES:
        try:
            step, passes = stepper(network(), mode), []
            for _ in range(3):
                start = time.perf_counter()
                for batch in batches:
                    step(*batch)
                passes.append(time.perf_counter() - start)
            times[mode] = min(passes)
        except (RuntimeError, NotImplementedError) as error:
            times[mode] = str(error).splitlines()[0]
    return times
