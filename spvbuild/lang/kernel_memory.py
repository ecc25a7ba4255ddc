"""Shared and local arrays, the barrier, and atomic operations."""

from __future__ import annotations

from typing import Any

from spvbuild.lang.decorators import device_only

__all__ = [
    "atomic_add",
    "atomic_and",
    "atomic_compare_exchange",
    "atomic_exchange",
    "atomic_max",
    "atomic_min",
    "atomic_or",
    "atomic_sub",
    "atomic_xor",
    "barrier",
    "local",
    "shared",
    "unchecked",
]


@device_only
def shared(element: Any, shape: Any, align: int | None = None) -> Any:
    """An array that the whole workgroup shares. It starts at zero."""


@device_only
def local(element: Any, shape: Any) -> Any:
    """An array that is private to this invocation. It starts at zero."""


@device_only
def unchecked(array: Any) -> Any:
    """The same array, with no bounds checks."""


@device_only
def barrier() -> None:
    """Wait for the whole workgroup, and see all that it has written."""


@device_only
def atomic_add(array: Any, index: Any, value: Any) -> Any:
    """Atomically adds `value` to `array[index]`, and returns the old value."""


@device_only
def atomic_sub(array: Any, index: Any, value: Any) -> Any:
    """Atomically subtracts `value` from `array[index]`, and returns the old value."""


@device_only
def atomic_min(array: Any, index: Any, value: Any) -> Any:
    """Atomically lowers `array[index]` to `value`, and returns the old value."""


@device_only
def atomic_max(array: Any, index: Any, value: Any) -> Any:
    """Atomically raises `array[index]` to `value`, and returns the old value."""


@device_only
def atomic_and(array: Any, index: Any, value: Any) -> Any:
    """Atomically does `array[index] &= value`, and returns the old value."""


@device_only
def atomic_or(array: Any, index: Any, value: Any) -> Any:
    """Atomically does `array[index] |= value`, and returns the old value."""


@device_only
def atomic_xor(array: Any, index: Any, value: Any) -> Any:
    """Atomically does `array[index] ^= value`, and returns the old value."""


@device_only
def atomic_exchange(array: Any, index: Any, value: Any) -> Any:
    """Atomically stores `value` in `array[index]`, and returns the old value."""


@device_only
def atomic_compare_exchange(array: Any, index: Any, expected: Any, value: Any) -> Any:
    """Stores `value` if the element has the bits of `expected`. Returns the old value."""
