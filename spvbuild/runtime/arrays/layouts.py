"""The layout of a device array: all that a launch's checks depend on, without the memory."""

from __future__ import annotations

from typing import Any

from spvbuild.runtime.device.bounded_cache import cache_put
from spvbuild.runtime.device.interface import Allocation
from spvbuild.runtime.device.views import View

_INTERNED: dict[tuple[Any, ...], Layout] = {}


class Layout:
    """An array's layout. Equal ones are usually one object, and launches compare by identity."""

    __slots__ = ("ends_allocation", "kind", "nbytes", "offset", "shape", "strides")

    def __init__(self, allocation: Allocation, view: View, dtype: Any, is_writable: bool) -> None:
        self.offset, self.shape, self.nbytes = view.offset, view.shape, view.nbytes
        self.strides = view.strides
        self.ends_allocation = self.offset + self.nbytes == allocation.nbytes
        self.kind = allocation.device, dtype, len(view.shape), view.is_contiguous, is_writable
        """What arrays have in common when they differ only in their lengths and offsets."""


def intern_layout(allocation: Allocation, view: View, dtype: Any, is_writable: bool) -> Layout:
    """The layout of a view of an allocation."""
    key = (allocation.device, allocation.nbytes, view, dtype, is_writable)
    return _INTERNED.get(key) or cache_put(
        _INTERNED, key, Layout(allocation, view, dtype, is_writable)
    )
