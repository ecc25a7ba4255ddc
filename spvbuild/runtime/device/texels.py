"""Image formats and shapes, and which arrays have their texels."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np

from spvbuild.errors import ArgumentTypeError, ArgumentValueError

_AXES = {
    "buffer": ["length"],
    "1D": ["width"],
    "1D array": ["layers", "width"],
    "2D": ["height", "width"],
    "2D array": ["layers", "height", "width"],
    "3D": ["depth", "height", "width"],
    "cube": ["6", "size", "size"],
    "cube array": ["layers", "6", "size", "size"],
}
_CHANNELS = {1: "r", 2: "rg", 4: "rgba"}
_SUFFIXES = {"ff": "f", "uf": "", "if": "_snorm", "uu": "ui", "ii": "i"}
"""By the kinds of number that the array holds and that a read gives."""
PACKED = ("r11f_g11f_b10f", "rgb10_a2", "rgb10_a2ui")
"""Arrays hold each such texel as one uint32."""
FORMATS = {
    f"{channels}{bits}{suffix}"
    for channels in _CHANNELS.values()
    for bits in (8, 16, 32)
    for suffix in _SUFFIXES.values()
    if (bits, suffix) not in [(8, "f"), (32, ""), (32, "_snorm")]
}.union(PACKED)


class ImageDescription(NamedTuple):
    """The shape and format of an image."""

    shape: str
    """The dimensionality, such as `2D array`."""
    lengths: tuple[int, ...]
    """The array's shape, without its channels."""
    format: str
    """The format, as GLSL spells it."""


def parse_format(format: str) -> tuple[str, int, str]:
    """Return (channels, bits in each, suffix) of a format that is not packed."""
    channels, bits, suffix = re.split(r"(\d+)", format)
    return channels, int(bits), suffix


def describe_image(
    shape: tuple[int, ...], dtype: np.dtype[Any], image: tuple[Any, ...], name: str
) -> ImageDescription:
    """Return the image that an array is, for a parameter with that `Resource.image`."""
    kind, reads, format, max_channels = image
    axes = _AXES[kind]
    lengths, rest = shape[: len(axes)], shape[len(axes) :] or (1,)
    counts = [_declared_channels(format, dtype, name)] if format else []
    counts = counts or [count for count in _CHANNELS if count <= max_channels]
    is_cube = not kind.startswith("cube") or lengths[-3:] == (6, *lengths[-1:] * 2)
    if len(lengths) < len(axes) or rest[1:] or rest[0] not in counts or not is_cube:
        channels = [] if counts == [1] else [" or ".join(map(str, counts))]
        raise ArgumentValueError(
            f"{name} is a {kind} image, and takes an array of shape"
            f" ({', '.join(axes + channels)}), not {shape}"
        )
    if 0 in lengths:
        raise ArgumentValueError(f"{name} is an image, which cannot be empty")
    return ImageDescription(kind, lengths, format or _format_for(dtype, rest[0], reads, name))


def _declared_channels(format: str, dtype: np.dtype[Any], name: str) -> int:
    channels, bits, suffix = ("r", 32, "ui") if format in PACKED else parse_format(format)
    kind = next(kinds[0] for kinds, each in _SUFFIXES.items() if each == suffix)
    if dtype != (wanted := np.dtype(f"{kind}{bits // 8}")):
        raise ArgumentTypeError(
            f"{name} ({format}) takes {wanted}, not {dtype};"
            f" convert the array with .astype(np.{wanted})"
        )
    return len(channels)


def _format_for(dtype: np.dtype[Any], channels: int, reads: str, name: str) -> str:
    suffix = _SUFFIXES.get(dtype.kind + reads)
    if suffix is None or dtype.itemsize > (4 if dtype.kind == reads else 2):
        wanted = {
            "f": "float32, float16, or integers of 8 or 16 bits as fractions",
            "i": "int8, int16 or int32",
            "u": "uint8, uint16 or uint32",
        }
        raise ArgumentTypeError(f"{name} takes {wanted[reads]}, not {dtype}")
    return f"{_CHANNELS[channels]}{8 * dtype.itemsize}{suffix}"
