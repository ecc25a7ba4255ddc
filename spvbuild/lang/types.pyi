"""For type checkers. As in NumPy, an element is `Any`: the compiler checks a kernel's body."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Generic, Protocol, TypeAlias, TypeVar

import numpy as np
from typing_extensions import Self

__all__ = [
    "Array", "Array2D", "Array3D", "Array4D", "Const", "Mat2", "Mat3", "Mat4",
    "Vec2", "Vec3", "Vec4", "bf16", "complex64", "complex128",
    "f16", "f32", "f64", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64",
]  # fmt: skip

i8: TypeAlias = np.int8
i16: TypeAlias = np.int16
i32: TypeAlias = np.int32
i64: TypeAlias = np.int64
u8: TypeAlias = np.uint8
u16: TypeAlias = np.uint16
u32: TypeAlias = np.uint32
u64: TypeAlias = np.uint64
f16: TypeAlias = np.float16
f32: TypeAlias = np.float32
f64: TypeAlias = np.float64
complex64: TypeAlias = np.complex64
complex128: TypeAlias = np.complex128

_T = TypeVar("_T")
_Element = TypeVar("_Element", covariant=True)
_Other = TypeVar("_Other", contravariant=True)

CONSTANT: str
Const: TypeAlias = Annotated[_T, "specialization constant"]

class bf16(Any):  # type: ignore[misc]
    dtype: ClassVar[np.dtype[np.uint16]]
    def __new__(cls, value: Any) -> Any: ...

class Vector(Any, Generic[_Element]):  # type: ignore[misc]
    components: ClassVar[int]
    scalar_type: ClassVar[Any]
    def __new__(cls, *parts: Any) -> Any: ...
    def __getattr__(self, name: str) -> Any: ...
    def __setattr__(self, name: str, value: Any) -> None: ...
    def __getitem__(self, key: Any) -> Any: ...
    def __setitem__(self, key: Any, value: Any) -> None: ...
    def __iter__(self) -> Iterator[Any]: ...
    def __len__(self) -> int: ...
    def __neg__(self) -> Self: ...
    def __add__(self, other: Any) -> Self: ...
    def __lt__(self, other: Any) -> Any: ...
    __pos__ = __abs__ = __invert__ = __neg__
    __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __add__
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __pow__ = __rpow__ = __add__
    __lshift__ = __rlshift__ = __rshift__ = __rrshift__ = __add__
    __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = __add__
    __le__ = __gt__ = __ge__ = __matmul__ = __lt__
    def __eq__(self, other: object) -> Any: ...
    def __ne__(self, other: object) -> Any: ...
    def __array__(self) -> np.ndarray[Any, np.dtype[Any]]: ...

class Vec2(Vector[_Element]): ...
class Vec3(Vector[_Element]): ...
class Vec4(Vector[_Element]): ...

class AnyMatrix(Vector[_Element]):
    shape: ClassVar[tuple[int, int]]
    def __rmatmul__(self, other: Any) -> Any: ...

class Mat2(AnyMatrix[_Element]): ...
class Mat3(AnyMatrix[_Element]): ...
class Mat4(AnyMatrix[_Element]): ...

def matrix_dtype(scalar: np.dtype[Any], shape: tuple[int, ...]) -> np.dtype[Any]: ...

class AnyArray(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def size(self) -> int: ...
    @property
    def ndim(self) -> int: ...
    @property
    def T(self) -> Any: ...
    def view(self, dtype: Any, /) -> Any: ...
    def __getitem__(self, key: Any, /) -> Any: ...
    def __setitem__(self, key: Any, value: Any, /) -> None: ...
    def __iter__(self) -> Iterator[Any]: ...
    def __len__(self) -> int: ...

class _OfScalars(AnyArray, Protocol[_Element]):
    @property
    def dtype(self) -> np.dtype[_Element]: ...  # type: ignore[type-var]

class _OfOthers(AnyArray, Protocol[_Other]):
    """For `bool`, `bf16` and vectors, which no dtype names.

    Any NumPy array is one, as only those types pass for the `bool` that its `setflags` takes.
    """

    @property
    def dtype(self) -> np.dtype[Any]: ...
    def setflags(self, *, write: _Other) -> None: ...

Array: TypeAlias = _OfScalars[_T] | _OfOthers[_T]
"""An array parameter with one axis, as in `Array[f32]`. It takes a host or a device array."""
Array2D: TypeAlias = Array[_T]
"""An array parameter with two axes, which a kernel indexes as `a[row, column]`."""
Array3D: TypeAlias = Array[_T]
"""An array parameter with three axes."""
Array4D: TypeAlias = Array[_T]
"""An array parameter with four axes."""
