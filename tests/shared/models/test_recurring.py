"""A site reads a model once for all the queries that carry it, and never takes one for another."""

import json

import numpy as np
import pytest

from hepafed_shared.arrays import pack, unpack
from hepafed_shared.models.state import Fitted, Head

WEIGHTS, KNOTS = np.array([0.0, 1, 2, 3]), np.array([5.0])


def fitted(weights=WEIGHTS, slope=1.0, **arrays):
    return Fitted(weights=weights, heads=(Head(slope=slope),), arrays=arrays or {"knots": KNOTS})


def read(model):
    text, arrays = unpack(pack(model))
    return Fitted.model_validate(json.loads(text), context=arrays)


def test_the_same_bytes_give_the_same_object():
    assert read(fitted()) is read(fitted())


@pytest.mark.parametrize(
    "other",
    [
        fitted(np.array([-0.0, 1, 2, 3])),
        fitted(WEIGHTS.reshape(2, 2)),
        fitted(WEIGHTS.view(np.float32)),
        fitted(slope=2.0),
        fitted(knots=KNOTS + 1),
        fitted(cuts=KNOTS),
    ],
)
def test_any_other_gives_its_own(other):
    read(fitted())
    assert pack(read(other)) == pack(other) != pack(fitted())


def test_a_known_model_without_its_arrays_is_refused():
    text, arrays = unpack(pack(read(fitted())))
    arrays.popitem()
    with pytest.raises(ValueError, match="expected an array"):
        Fitted.model_validate(json.loads(text), context=arrays)
