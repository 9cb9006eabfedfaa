"""Records a function of tensors once, and from then on runs only its kernels.

A small training step is a few hundred kernels among thousands of views, allocations and autograd
nodes. A recording keeps the kernels, forward and backward, each bound to memory that stays in
place. As with a CUDA graph, the function's course must follow from its inputs' shapes alone.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from hepafed_shared.models.neural.workspace import Place, Workspace

aten = torch.ops.aten
Kernel = Callable[[], object]


def _assigned(x: Tensor, out: Tensor, **_: object) -> None:
    out.copy_(x)


_DIRECT: dict[object, Callable[..., object]] = {
    aten._to_copy.default: _assigned,
    aten.add.Tensor: torch.add,
    aten.add_.Tensor: Tensor.add_,
    aten.addmm.default: torch.addmm,
    aten.avg_pool2d.default: torch.nn.functional.avg_pool2d,
    aten.avg_pool2d_backward.default: aten.avg_pool2d_backward.grad_input._op,
    aten.bmm.default: torch.bmm,
    aten.cat.default: torch.cat,
    aten.clone.default: _assigned,
    aten.copy_.default: Tensor.copy_,
    aten.empty_like.default: lambda *_, **__: None,
    aten.linalg_vector_norm.default: torch.linalg.vector_norm,
    aten.mm.default: torch.mm,
    aten.mm.out: torch.mm,
    aten.mul.Tensor: torch.mul,
    aten.nan_to_num.default: torch.nan_to_num,
    aten.nan_to_num_.default: Tensor.nan_to_num_,
    aten.new_zeros.default: lambda *_, out, **__: out.zero_(),
    aten.relu.default: partial(torch.clamp_min, min=0),
    aten.stack.default: torch.stack,
    aten.sum.IntList_out: torch.sum,
    aten.sum.dim_IntList: torch.sum,
    aten.threshold_backward.default: aten.threshold_backward.grad_input._op,
}
"""The commonest operations, as the quickest calls that write straight into `out`. Any other's
result is copied to its place."""


class Replay:
    def __init__(
        self,
        function: Callable[..., Sequence[Tensor]],
        inputs: Sequence[Tensor],
        others: Sequence[Tensor],
    ) -> None:
        """Records `function` on `inputs`, for this thread alone, and checks it on `others`."""
        with _KeepingValues(), _Recorder(inputs) as recorder:
            outputs = function(*inputs)
        given, taken = list(map(Place.of, inputs)), list(map(Place.of, outputs))
        with torch.inference_mode():
            steps = [given, *(call.places for call in recorder.calls), taken]
            tensor = (workspace := Workspace(recorder.own, steps)).tensor
            self._inputs, self._outputs = list(map(tensor, given)), list(map(tensor, taken))
            self._kernels = [call.kernel(tensor) for call in recorder.calls]
        self._buffers = workspace.buffers
        for ours, true in zip(self(*others), function(*others), strict=True):
            if not true.is_meta and (ours - true).norm() > 1e-3 * true.norm():
                raise ValueError("a pass may not be random, or use what a recording cannot follow")

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        with torch.inference_mode():
            for own, given in zip(self._inputs, inputs, strict=True):
                own.copy_(given)
            for kernel in self._kernels:
                kernel()
        return [output.clone() for output in self._outputs]


class _Call(NamedTuple):
    op: Any
    parts: Any
    """Its arguments, its keywords and its new results, with a `Place` for each tensor."""
    places: list[Place]

    def kernel(self, tensor: Callable[[Place], Tensor]) -> Kernel:
        args, keywords, results = _mapped(tensor, Place, self.parts)
        if self.op in _DIRECT:
            name = "grad_input" if "backward" in self.op.__name__ else "out"
            out = {name: results[0]} if results else {}
            return partial(_DIRECT[self.op], *args, **keywords, **out)
        compute = partial(self.op, *args, **keywords)
        return partial(_copy, compute, results) if results else compute


def _copy(compute: Kernel, outs: Sequence[Tensor | None]) -> None:
    for out, result in zip(outs, _listed(compute()), strict=True):
        if out is not None:
            out.copy_(result)


class _Recorder(TorchDispatchMode):
    def __init__(self, inputs: Iterable[Tensor]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.calls: list[_Call] = []
        self.own = {x.untyped_storage() for x in inputs}
        """The inputs' memory, and that of all that was computed. The rest is constant."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Skipping torch's compiler would import it, which takes a second.

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        keywords = kwargs or {}
        if op.is_view or torch.Tag.inplace_view in op.tags:
            return op(*args, **keywords)
        given, used = _placed([args, keywords])
        if _reads_values(op, used):
            raise _unrecordable(op)
        made, written = _placed(_listed(result := op(*args, **keywords)))
        fresh = {place.storage for place in written} - {place.storage for place in used}
        self.own |= fresh
        if any(place.storage not in self.own for place in written) and op._schema.is_mutable:
            raise ValueError(f"a pass may change only tensors that it has computed, but calls {op}")
        if fresh or op._schema.is_mutable:
            self.calls.append(_Call(op, [*given, made if fresh else []], used + written))
        return result


class _KeepingValues(TorchFunctionMode):
    """A value that left torch would be taken for a constant."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (Tensor.numpy, Tensor.tolist, Tensor.__array__):
            raise _unrecordable(func.__name__)
        return func(*args, **kwargs or {})


def _reads_values(op: Any, used: list[Place]) -> bool:
    if op is aten.index.Tensor:
        return any(place.dtype == torch.bool for place in used[1:])
    return torch.Tag.data_dependent_output in op.tags or torch.Tag.dynamic_output_shape in op.tags


def _unrecordable(operation: object) -> ValueError:
    return ValueError(
        f"a pass may not let values steer it or set a shape, but calls {operation}. To allow "
        "that, set `replayed = False` on the network."
    )


def _placed(value: object) -> tuple[Any, list[Place]]:
    """The value with a `Place` for each tensor in it, and those places."""
    found: list[Place] = []

    def place(x: Tensor) -> Place:
        found.append(Place.of(x))
        return found[-1]

    return _mapped(place, Tensor, value), found


def _mapped(function: Callable[[Any], object], kind: type, value: Any) -> Any:
    if isinstance(value, kind):
        return function(value)
    if isinstance(value, list | tuple):
        return [_mapped(function, kind, each) for each in value]
    if isinstance(value, dict):
        return {key: _mapped(function, kind, each) for key, each in value.items()}
    return value


def _listed(result: Any) -> list[Any]:
    return list(result) if isinstance(result, list | tuple) else [result]
