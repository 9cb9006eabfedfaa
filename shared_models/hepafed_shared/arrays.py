"""Array types, and pydantic models that hold arrays.

A model is stored or sent as JSON in which each array is a name, beside a safetensors table of
the arrays themselves. Neither part can carry code.
"""

from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Annotated, Any, Self, cast

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import (
    BaseModel,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    SerializationInfo,
    ValidationInfo,
    model_validator,
)
from pydantic_core import to_json
from threadpoolctl import ThreadpoolController

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Words = NDArray[np.unsignedinteger[Any]]


class Frozen(BaseModel):
    """An immutable value with no unknown keys and no NaN."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def _look_up(value: object, info: ValidationInfo) -> Floats:
    array = (info.context or {}).get(value) if isinstance(value, str) else value
    if not isinstance(array, np.ndarray) or array.dtype.kind != "f":
        raise ValueError("expected an array of floats")
    return array


def _set_aside(array: Floats, info: SerializationInfo) -> str:
    arrays: dict[str, Floats] = {} if info.context is None else info.context
    name = next((name for name, held in arrays.items() if held is array), f"array{len(arrays)}")
    arrays[name] = array
    return name


Array = Annotated[Floats, PlainValidator(_look_up), PlainSerializer(_set_aside)]


def split(
    model: BaseModel, indent: int | None = None, *, defaults: bool = True
) -> tuple[str, dict[str, Floats]]:
    """The model's JSON, and the arrays that it names. An array used twice is kept once."""
    arrays: dict[str, Floats] = {}
    text = model.model_dump_json(context=arrays, indent=indent, exclude_defaults=not defaults)
    return text, {name: np.ascontiguousarray(array) for name, array in arrays.items()}


class Recurring(Frozen):
    """A large value that comes in query after query. Where it is read from the same fields and
    arrays as a recent one, it is that one, with all that has been worked out about it."""

    @model_validator(mode="wrap")
    @classmethod
    def _recall(cls, value: object, read: Callable[[object], Self], info: ValidationInfo) -> Self:
        if not (isinstance(value, dict) and info.context):
            return read(value)
        text, recent = to_json(value), _recent[cls]
        for fields, arrays, known in list(recent):
            if fields == text and all(_same(own, info.context.get(n)) for n, own in arrays.items()):
                return cast(Self, known)
        known = read(value)
        named = {name: own for name, own in info.context.items() if to_json(name) in text}
        recent.appendleft((text, named, known))
        return known


_recent: dict[type, deque[tuple[bytes, dict[str, Floats], Frozen]]] = defaultdict(
    lambda: deque(maxlen=4)
)


def _same(ours: Floats, theirs: Floats | None) -> bool:
    """To the bit."""
    if theirs is None or (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        return False
    return np.array_equal(ours.ravel().view(np.uint8), theirs.ravel().view(np.uint8))


def pack(model: BaseModel, *, defaults: bool = True) -> bytes:
    """The model as one run of bytes, the same for equal models."""
    text, arrays = split(model, defaults=defaults)
    return safetensors.numpy.save({"json": np.frombuffer(text.encode(), np.uint8), **arrays})


def unpack(packed: bytes) -> tuple[bytes, dict[str, Floats]]:
    """The JSON, and the arrays to validate it with as `context`."""
    arrays = safetensors.numpy.load(packed)
    return arrays.pop("json").tobytes(), arrays


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def one_thread() -> AbstractContextManager[object]:
    """For matrix products. With more, their last bits would depend on the machine's cores, and
    sites that share those cores would slow each other down."""
    many = any(pool.num_threads > 1 for pool in _thread_pools().lib_controllers)
    return _thread_pools().limit(limits=1) if many else nullcontext()
