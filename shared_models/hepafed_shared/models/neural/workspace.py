"""The memory of a recording: a buffer for each tensor, from its first use to its last."""

import threading
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple, Self
from weakref import WeakValueDictionary

import torch
from torch import Tensor, UntypedStorage

_Kind = tuple[torch.device, int]
_shared: WeakValueDictionary[tuple[int, _Kind, int], Tensor] = WeakValueDictionary()
"""A thread runs one recording at a time, so all of its recordings use the same buffers."""


class Place(NamedTuple):
    """Where a tensor lay when it was recorded."""

    storage: UntypedStorage
    dtype: torch.dtype
    offset: int
    shape: Sequence[int]
    strides: Sequence[int]

    @classmethod
    def of(cls, x: Tensor) -> Self:
        return cls(x.untyped_storage(), x.dtype, int(x.storage_offset()), x.shape, x.stride())


class Workspace:
    def __init__(self, own: Collection[UntypedStorage], steps: Sequence[Sequence[Place]]) -> None:
        """Moves the `own` storages that `steps` use. The buffer that was freed last is taken
        first, since it is still in the processor's cache."""
        last = {place.storage: number for number, step in enumerate(steps) for place in step}
        free: dict[_Kind, list[Tensor]] = defaultdict(list)
        taken: Counter[_Kind] = Counter()
        self._moved: dict[UntypedStorage, Tensor] = {}
        self._tensors: dict[Place, Tensor] = {}
        for number, step in enumerate(steps):
            kinds = {place.storage: _kind(place.storage) for place in step if place.storage in own}
            for storage, kind in kinds.items():
                if storage not in self._moved:
                    if not free[kind]:
                        taken[kind] += 1
                        free[kind].append(_buffer(kind, taken[kind]))
                    self._moved[storage] = free[kind].pop()
            for storage, kind in kinds.items():
                if last[storage] == number:
                    free[kind].append(self._moved[storage])

    @property
    def buffers(self) -> set[Tensor]:
        """Other recordings share them for as long as these are held."""
        return set(self._moved.values())

    def tensor(self, place: Place) -> Tensor:
        """Equal places give one tensor, so that a run has fewer objects to fetch."""
        if (buffer := self._moved.get(place.storage)) is not None:
            place = Place(buffer.untyped_storage(), *place[1:])
        if (tensor := self._tensors.get(place)) is None:
            tensor = torch.empty(0, dtype=place.dtype, device=place.storage.device)
            self._tensors[place] = tensor.set_(place.storage, *place[2:])
        return tensor


def _kind(storage: UntypedStorage) -> _Kind:
    return storage.device, 1 << (storage.nbytes() - 1).bit_length()


def _buffer(kind: _Kind, number: int) -> Tensor:
    new = torch.empty(kind[1], dtype=torch.uint8, device=kind[0])
    return _shared.setdefault((threading.get_ident(), kind, number), new)
