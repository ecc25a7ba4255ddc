"""Scalars, vectors, matrices and arrays, as a kernel's annotations name them."""

from __future__ import annotations

from types import GenericAlias
from typing import Annotated, Any, ClassVar, TypeVar

import numpy as np

from spvbuild.lang.decorators import blaming_arguments

__all__ = [
    "Array",
    "Array2D",
    "Array3D",
    "Array4D",
    "Const",
    "Mat2",
    "Mat3",
    "Mat4",
    "Vec2",
    "Vec3",
    "Vec4",
    "bf16",
    "complex64",
    "complex128",
    "f16",
    "f32",
    "f64",
    "i8",
    "i16",
    "i32",
    "i64",
    "u8",
    "u16",
    "u32",
    "u64",
]

i8 = np.int8
"""A signed integer of 8 bits: NumPy's `int8`."""
i16 = np.int16
"""A signed integer of 16 bits: NumPy's `int16`."""
i32 = np.int32
"""A signed integer of 32 bits: NumPy's `int32`."""
i64 = np.int64
"""A signed integer of 64 bits: NumPy's `int64`."""
u8 = np.uint8
"""An unsigned integer of 8 bits: NumPy's `uint8`."""
u16 = np.uint16
"""An unsigned integer of 16 bits: NumPy's `uint16`."""
u32 = np.uint32
"""An unsigned integer of 32 bits: NumPy's `uint32`."""
u64 = np.uint64
"""An unsigned integer of 64 bits: NumPy's `uint64`."""
f16 = np.float16
"""A float of 16 bits: NumPy's `float16`."""
f32 = np.float32
"""A float of 32 bits: NumPy's `float32`."""
f64 = np.float64
"""A float of 64 bits: NumPy's `float64`."""
complex64 = np.complex64
"""A complex number of two `f32`: NumPy's `complex64`."""
complex128 = np.complex128
"""A complex number of two `f64`: NumPy's `complex128`."""

_T = TypeVar("_T")
CONSTANT = "specialization constant"
Const = Annotated[_T, CONSTANT]
"""A parameter that the driver sees as a constant. Each value makes another pipeline."""


class bf16:
    """The bfloat16 storage type, computed in `f32`. On the host its arrays are `uint16`."""

    dtype = np.dtype(np.uint16)


class Vector:
    """The base of vector types. On the host, calling one gives a NumPy array."""

    components: ClassVar[int]
    scalar_type: ClassVar[Any] = None

    def __class_getitem__(cls, scalar_type: Any) -> type[Vector]:
        return type(cls.__name__, (cls,), {"scalar_type": scalar_type})

    def __new__(cls, *parts: Any) -> Any:
        return _on_host(cls, parts, cls.components)


def _on_host(cls: Any, parts: tuple[Any, ...], count: int) -> Any:
    """The scalars of a vector or a matrix, from all of them or from one."""
    with blaming_arguments(cls.__name__):
        scalars = np.hstack([np.ravel(part) for part in parts or (0,)])
        if scalars.dtype.kind in "OSUc":
            raise TypeError(f"expected real numbers, not {', '.join(map(repr, parts))}")
        if scalars.size not in (1, count):
            raise ValueError(f"it takes {count} values or one, not {scalars.size}")
        usual = {"i": i32, "f": f32}.get(scalars.dtype.kind) if scalars.itemsize == 8 else None
        named = {int: i32, float: f32}.get(cls.scalar_type, cls.scalar_type)
        return np.broadcast_to(scalars, count).astype(named or usual or scalars.dtype)


class Vec2(Vector):
    """A vector of two components, as in `Vec2[f32]`."""

    components = 2


class Vec3(Vector):
    """A vector of three components, as in `Vec3[f32]`."""

    components = 3


class Vec4(Vector):
    """A vector of four components, as in `Vec4[f32]`."""

    components = 4


class AnyMatrix:
    """The base of matrix types. On the host, calling one gives a NumPy array."""

    shape: ClassVar[tuple[int, int]]
    scalar_type: ClassVar[Any] = None

    def __class_getitem__(cls, scalar_type: Any) -> type[AnyMatrix]:
        return type(cls.__name__, (cls,), {"scalar_type": scalar_type})

    def __new__(cls, *parts: Any) -> Any:
        return _on_host(cls, parts, cls.shape[0] * cls.shape[1]).reshape(cls.shape)


class Mat2(AnyMatrix):
    """A matrix of two rows and two columns, as in `Mat2[f32]`."""

    shape = (2, 2)


class Mat3(AnyMatrix):
    """A matrix of three rows and three columns, as in `Mat3[f32]`."""

    shape = (3, 3)


class Mat4(AnyMatrix):
    """A matrix of four rows and four columns, as in `Mat4[f32]`."""

    shape = (4, 4)


def matrix_dtype(scalar: np.dtype[Any], shape: tuple[int, ...]) -> np.dtype[Any]:
    """The dtype of a matrix. As a struct's field it is a value, where a plain one is an array."""
    return np.dtype((scalar, shape), metadata={"is_matrix": True})


class AnyArray:
    """The base of the annotations for array parameters."""

    def __class_getitem__(cls, element: Any) -> GenericAlias:
        return GenericAlias(cls, (element,))


class Array(AnyArray):
    """An array parameter with one axis, as in `Array[f32]`."""


class Array2D(AnyArray):
    """An array parameter with two axes, which a kernel indexes as `a[row, column]`."""


class Array3D(AnyArray):
    """An array parameter with three axes."""


class Array4D(AnyArray):
    """An array parameter with four axes."""
