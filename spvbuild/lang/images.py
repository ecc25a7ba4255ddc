"""The annotations for a kernel's image parameters."""

from __future__ import annotations

from types import GenericAlias
from typing import Any

__all__ = ["Image1D", "Image2D", "Image3D"]


class AnyImage:
    """The base of the annotations for image parameters."""

    def __class_getitem__(cls, texel: Any) -> GenericAlias:
        return GenericAlias(cls, (texel,))


class Image1D(AnyImage):
    """An image parameter with one axis, as in `Image1D[f32]`."""


class Image2D(AnyImage):
    """An image parameter with rows and columns, as in `Image2D[Vec4[u8]]`."""


class Image3D(AnyImage):
    """An image parameter with three axes."""
