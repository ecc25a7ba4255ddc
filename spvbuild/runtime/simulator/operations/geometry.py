"""Operations on whole vectors and matrices.

Each function takes arrays whose last axis is the lanes. A matrix's first axis is its columns.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from spvbuild.ir import Glsl, Op
from spvbuild.ir.operations import glsl
from spvbuild.ir.semantics import Components
from spvbuild.runtime.simulator.builder import RULES, Builder, Value, scalars
from spvbuild.runtime.simulator.machine import Register


def on_arrays(function: Callable[..., Any], build: Builder, *operands: Value) -> Value:
    """The rule for a function of whole operands, as arrays. A scalar is a vector of length one."""
    shapes, dtypes = list(map(_shape, operands)), build.dtypes()

    def compute(*values: Components) -> Any:
        remaining = iter(np.broadcast_arrays(*values))
        arrays = [
            np.stack([next(remaining) for _ in np.ndindex(shape)]).reshape(*shape, -1)
            for shape in shapes
        ]
        rows = function(*arrays).astype(dtypes[0], copy=False).reshape(len(dtypes), -1)
        return tuple(rows) if dtypes[1:] else rows[0]

    return build.as_result(build.compute(compute, list(scalars(operands)), dtypes))


def _shape(value: Value) -> tuple[int, ...]:
    if isinstance(value, Register):
        return (1,)
    return (len(value),) if isinstance(value[0], Register) else (len(value), len(value[0]))


def _dot(a: Components, b: Components) -> Any:
    return (a * b).sum(-2)


def _length(vector: Components) -> Any:
    return np.sqrt(_dot(vector, vector))


def _transform(matrix: Components, vector: Components) -> Any:
    return (matrix * vector[:, None]).sum(0)


def _cross(a: Components, b: Components) -> Any:
    return a[[1, 2, 0]] * b[[2, 0, 1]] - a[[2, 0, 1]] * b[[1, 2, 0]]


def _refract(incident: Components, normal: Components, ratio: Components) -> Any:
    cosine = _dot(normal, incident)
    k = 1 - ratio * ratio * (1 - cosine * cosine)
    return np.where(k < 0, 0, ratio * incident - (ratio * cosine + np.sqrt(k)) * normal)


def _cofactor(matrix: Components, column: int, row: int) -> Any:
    minor = np.delete(np.delete(matrix, column, 0), row, 1)
    return (-1) ** (column + row) * _determinant(minor)


def _determinant(matrix: Components) -> Any:
    if len(matrix) == 1:
        return matrix[0, 0]
    return sum(matrix[0, row] * _cofactor(matrix, 0, row) for row in range(len(matrix)))


def _inverse(matrix: Components) -> Any:
    size = range(len(matrix))
    adjugate = np.array([[_cofactor(matrix, row, column) for row in size] for column in size])
    return adjugate / _determinant(matrix)


def _quantize(values: Components, dtype: Any) -> Components:
    """Floats as `dtype`. An integer dtype is normalized: its maximum stands for 1."""
    if (dtype := np.dtype(dtype)).kind != "f":
        values = np.rint(values.clip(-(dtype.kind == "i"), 1) * np.iinfo(dtype).max)
    return values.astype(dtype)


def _dequantize(values: Components) -> Components:
    floats = values.astype(np.float32)
    is_float = values.dtype.kind == "f"
    return floats if is_float else np.maximum(floats / np.iinfo(values.dtype).max, -1)


def reinterpret(parts: Components, dtype: str) -> Components:
    """The bytes of each lane's components, as components of `dtype`."""
    return np.ascontiguousarray(parts.T).view(dtype).T


FUNCTIONS: dict[int, Callable[..., Any]] = {
    Op.Dot: _dot,
    Op.VectorTimesMatrix: _dot,
    Op.MatrixTimesVector: _transform,
    Op.MatrixTimesMatrix: lambda a, b: np.stack([_transform(a, column) for column in b]),
    Op.OuterProduct: lambda a, b: b[:, None] * a,
    glsl(Glsl.Determinant): _determinant,
    glsl(Glsl.MatrixInverse): _inverse,
    glsl(Glsl.Length): _length,
    glsl(Glsl.Distance): lambda a, b: _length(a - b),
    glsl(Glsl.Normalize): lambda vector: vector / _length(vector),
    glsl(Glsl.Cross): _cross,
    glsl(Glsl.FaceForward): lambda n, i, reference: np.where(_dot(reference, i) < 0, n, -n),
    glsl(Glsl.Reflect): lambda i, n: i - 2 * _dot(n, i) * n,
    glsl(Glsl.Refract): _refract,
    glsl(Glsl.PackDouble2x32): lambda words: reinterpret(words, "f8"),
    glsl(Glsl.UnpackDouble2x32): lambda double: reinterpret(double, "u4"),
}
_PACKINGS = {"Snorm4x8": "i1", "Unorm4x8": "u1", "Snorm2x16": "i2", "Unorm2x16": "u2"}
for _name, _dtype in (_PACKINGS | {"Half2x16": "f2"}).items():
    _pack, _unpack = (glsl(getattr(Glsl, verb + _name)) for verb in ("Pack", "Unpack"))
    FUNCTIONS[_pack] = lambda vector, dtype=_dtype: reinterpret(_quantize(vector, dtype), "u4")
    FUNCTIONS[_unpack] = lambda word, dtype=_dtype: _dequantize(reinterpret(word, dtype))
for _operation, _function in FUNCTIONS.items():
    RULES[_operation] = partial(on_arrays, _function)
