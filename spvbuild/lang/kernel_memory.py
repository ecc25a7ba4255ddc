"""Memory that a kernel makes for itself, and ways for invocations to share any memory."""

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
    "atomic_xor",
    "barrier",
    "local",
    "shared",
    "unchecked",
]


@device_only
def shared(element: Any, shape: Any, align: int | None = None) -> Any:
    """An array for the whole workgroup. Like `np.empty`, it starts with no values."""


@device_only
def local(element: Any, shape: Any) -> Any:
    """An array for this invocation alone. Like `np.empty`, it starts with no values."""


@device_only
def unchecked(array: Any) -> Any:
    """The same array, with no bounds checks."""


@device_only
def barrier() -> None:
    """Wait for the whole workgroup, and see all that it has written."""


@device_only
def atomic_add(array: Any, index: Any, value: Any) -> Any:
    """Add to `array[index]` in one step. Like every atomic, it gives the old value."""


@device_only
def atomic_min(array: Any, index: Any, value: Any) -> Any:
    """Keep the lesser."""


@device_only
def atomic_max(array: Any, index: Any, value: Any) -> Any:
    """Keep the greater."""


@device_only
def atomic_and(array: Any, index: Any, value: Any) -> Any:
    """`array[index] &= value`."""


@device_only
def atomic_or(array: Any, index: Any, value: Any) -> Any:
    """`array[index] |= value`."""


@device_only
def atomic_xor(array: Any, index: Any, value: Any) -> Any:
    """`array[index] ^= value`."""


@device_only
def atomic_exchange(array: Any, index: Any, value: Any) -> Any:
    """`array[index] = value`."""


@device_only
def atomic_compare_exchange(array: Any, index: Any, expected: Any, value: Any) -> Any:
    """Store `value` if the element has the bits of `expected`."""
