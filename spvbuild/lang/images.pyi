"""For type checkers. A parameter is an image in its kernel, and a launch checks its argument."""

from typing import Any, Generic, TypeAlias, TypeVar

__all__ = ["Image1D", "Image2D", "Image3D"]

_T = TypeVar("_T")

class AnyImage(Generic[_T]):
    shape: tuple[int, ...]
    ndim: int
    dtype: Any
    def sample(self, *position: Any) -> Any: ...
    def __getitem__(self, key: Any) -> Any: ...
    def __setitem__(self, key: Any, value: Any) -> None: ...
    def __len__(self) -> int: ...

Image1D: TypeAlias = AnyImage[_T] | Any
"""An image parameter with one axis, as in `Image1D[f32]`. It takes an array or a `spv.Image`."""
Image2D: TypeAlias = Image1D[_T]
"""An image parameter with rows and columns, as in `Image2D[Vec4[u8]]`."""
Image3D: TypeAlias = Image1D[_T]
"""An image parameter with three axes."""
