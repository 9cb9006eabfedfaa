"""Checks that no bit of a patient's result on a device depends on the other patients.

A private study rests on that, since crafted weights could magnify a last bit. Padding sees to it on
x86 processors, but torch does not promise it. So a site tries its own device on made-up patients.
"""

import logging
from collections.abc import Callable, Hashable
from typing import NamedTuple

import torch
from torch import Tensor

Compute = Callable[[Tensor, int], Tensor]
"""From made-up features and a place among them, to the result of the patient at that place."""

PLACES = (0, 3, 5, 9, 12, 17, 44, 77)
log = logging.getLogger("hepafed.site.public")


class Placement(NamedTuple):
    device: str
    singly: bool = False
    """Each patient takes a pass of their own, which is slow, and steady on any machine."""


_found: dict[Hashable, Placement] = {}


def placement(key: Hashable, device: str, columns: int, compute: Compute) -> Placement:
    """The site's device if `compute` is steady on it, else the CPU. It is tried once a `key`."""
    if (key, device) not in _found:
        steady = (own for own in dict.fromkeys([device, "cpu"]) if _steady(own, columns, compute))
        found = _found[key, device] = next(map(Placement, steady), Placement("cpu", singly=True))
        if found != Placement(device):
            log.warning(
                "On %s, one patient's result depends on the others in its last bits. This private "
                "study is computed on the CPU%s.",
                device,
                ", one patient at a time" * found.singly,
            )
    return _found[key, device]


def made_up(*size: int) -> Tensor:
    return torch.rand(size, generator=torch.Generator().manual_seed(0))


def _steady(device: str, columns: int, compute: Compute) -> bool:
    """One patient stands at several places, in batches of two sizes."""
    features = made_up(max(PLACES) + 1, columns).to(device)
    sizes = (16 if place < 16 else len(features) for place in PLACES)
    first, *others = (
        compute(features[:size].roll(place, 0), place)
        for place, size in zip(PLACES, sizes, strict=True)
    )
    return all(torch.equal(first, other) for other in others)
