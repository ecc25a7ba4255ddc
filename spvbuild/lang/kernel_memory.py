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
    """Declare an array in shared memory, as in `spv.shared(f32, (16, 16))`. It starts at zero.

    The whole workgroup sees one array, so the kernel needs the option `workgroup`. A length may be
    a `Const[int]` parameter. `align` pads the array's size.
    """


@device_only
def local(element: Any, shape: Any) -> Any:
    """Declare an array for this invocation alone, as in `spv.local(f32, 8)`. It starts at zero."""


@device_only
def unchecked(array: Any) -> Any:
    """Return `array` with no bounds checks, so that a bad index into it is undefined behaviour."""


@device_only
def barrier() -> None:
    """Wait for the whole workgroup, and see all that it has written.

    A barrier that only some invocations can reach is a compile error.
    """


@device_only
def atomic_add(array: Any, index: Any, value: Any) -> Any:
    """Atomically adds `value` to `array[index]`, and returns the old value."""


@device_only
def atomic_sub(array: Any, index: Any, value: Any) -> Any:
    """Atomically subtracts `value` from `array[index]`, and returns the old value."""


@device_only
def atomic_min(array: Any, index: Any, value: Any) -> Any:
    """Atomically stores the minimum of `array[index]` and `value`, and returns the old value."""


@device_only
def atomic_max(array: Any, index: Any, value: Any) -> Any:
    """Atomically stores the maximum of `array[index]` and `value`, and returns the old value."""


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
