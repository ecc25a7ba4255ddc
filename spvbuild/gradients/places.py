"""Where an array's elements lie, without keeping its memory alive; and which of them are floats."""

from __future__ import annotations

import weakref
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from spvbuild.runtime.arrays.device_array import DeviceArray
from spvbuild.runtime.arrays.packing import fields_of, layout_of
from spvbuild.runtime.device.interface import Allocation, Device
from spvbuild.runtime.device.views import View

Buffer = weakref.ref[Allocation]
"""The identity of an allocation. It can still be a key once the allocation is gone."""


class Place(NamedTuple):
    """The elements of a device array."""

    buffer: Buffer
    view: View
    dtype: np.dtype[Any]
    device: Device
    buffer_bytes: int

    @property
    def repeated_axes(self) -> tuple[int, ...]:
        """The axes along which the array is broadcast."""
        axes = enumerate(zip(self.view.shape, self.view.strides, strict=True))
        return tuple(at for at, (length, stride) in axes if length > 1 and not stride)

    @property
    def is_whole(self) -> bool:
        """Whether the array has each byte of its allocation, once."""
        return self.view.nbytes == self.buffer_bytes and not self.repeated_axes

    def overlaps(self, other: Place) -> bool:
        """Whether two places share a byte."""
        return self.buffer == other.buffer and self.view.overlaps(other.view)

    def __str__(self) -> str:
        return f"DeviceArray(shape={self.view.shape}, dtype={self.dtype})"


def place_of(array: DeviceArray) -> Place:
    """The place of a device array's elements."""
    allocation = array._allocation
    hash(buffer := weakref.ref(allocation))  # A reference remembers its hash.
    return Place(buffer, array._view, array._dtype, allocation.device, allocation.nbytes)


def float_fields(array: DeviceArray) -> Iterator[DeviceArray]:
    """Views of all the floats in an array: itself, its complex numbers' parts, or its fields."""
    if array.dtype.kind == "f":
        yield array
    elif array.dtype.kind == "c":
        yield array[..., None].view(np.finfo(array.dtype).dtype)
    else:
        for name in array.dtype.names or ():
            yield from float_fields(array[name])


def reinterprets(places: Collection[Place]) -> bool:
    """Whether places in one allocation take any byte for numbers of different types."""
    if len({place.dtype for place in places}) < 2:
        return False
    types = np.zeros(next(iter(places)).buffer_bytes, np.uint8)
    for place in places:
        offset, shape, strides, _ = place.view
        for field in fields_of(layout_of(place.dtype)) if place.view.nbytes else ():
            kind, size = field.dtype.kind, field.dtype.itemsize
            code = {"f": size, "c": size // 2}.get(kind, 1)  # All integers count as one type.
            lengths: Any = (*shape, *field.shape, size)
            steps = (*strides, *field.strides, 1)
            seen: Any = np.ndarray(lengths, np.uint8, types, offset + field.offset, steps)
            if ((seen != 0) & (seen != code)).any():
                return True
            seen[...] = code
    return False
