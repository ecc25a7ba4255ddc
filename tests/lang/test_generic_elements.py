"""Type variables whose choices are vectors or structs."""

import numpy as np
import pytest

import spvbuild as spv

TYPES = """
from typing import Annotated, TypeVar
V = TypeVar("V", f32, Vec2[f32], Vec3[f32], Vec3[i32])
A = np.dtype([("mass", "f4"), ("id", "i4")])
B = np.dtype([("flag", "u2"), ("at", "f4", 3), ("mass", "f4")], align=True)
S = TypeVar("S", Annotated[np.void, A], Annotated[np.void, B])
"""


def test_vectors(kernel):
    k = kernel("a: Array[V], step: V", "a[i] = a[i] * V(2) + step", before=TYPES)
    for lanes, dtype in [((), "f4"), ((2,), "f4"), ((3,), "f4"), ((3,), "i4"), ((), "f4")]:
        a = np.arange(3 * np.prod(lanes)).astype(dtype).reshape(3, *lanes)
        expected = a * 2 + a[1]
        k[3](a, a[1].tolist())
        assert np.array_equal(a, expected)
    with pytest.raises(TypeError, match=r"or \(a: int32\[3\]\), not \(a: float64\)"):
        k[1](np.zeros(1), 0)
    with pytest.raises(ValueError, match=r"takes an array of shape .*, not \(1, 4\)"):
        k[1](np.zeros((1, 4), "f4"), 0)


def test_a_vector_chooses_where_no_array_does(kernel):
    k = kernel("out: Array[f32], v: V", "out[0] = v.size + v.sum() / 4", before=TYPES)
    out = np.zeros(1, np.float32)
    given = [1.0, (1.0, 2.0), (0.5, 1.0, 1.5), (1, 2, 3)]
    assert [(k[1](out, v), out[0])[1] for v in given] == [1.25, 2.75, 3.75, 4.5]


def test_structs(kernel):
    k = kernel("a: Array[S]", "a[i]['mass'] += a.itemsize", before=TYPES)
    names = k.__wrapped__.__globals__
    packed = np.dtype([("flag", "u2"), ("at", "f4", 3), ("mass", "f4")])
    for a, size in [
        (spv.zeros(2, names["A"]), 8),
        (spv.zeros(2, names["B"]), 20),
        (np.zeros(2, packed), 20),
    ]:
        k[2](a)
        assert np.asarray(a)["mass"].tolist() == [size, size]
    with pytest.raises(TypeError, match=r"takes \(a: {id: int32, mass: float32}\) or"):
        k[1](np.zeros(1, [("mass", "f4")]))
