"""What the library may use and kernels may not: SPIR-V's operations, undefined cases included."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])
DEFERRED: dict[str, Any] = {}
"""The functions that `deferred` was put on, by name."""


class Primitive(NamedTuple):
    """An opcode or a GLSL function. Its result has `type`, or else its first operand's type."""

    name: str


class _Operations:
    def __getattr__(self, name: str) -> Any:
        return Primitive(name)


spirv: Any = _Operations()


def deferred(function: _Function) -> _Function:
    """Keeps each call of the function as one intrinsic, until the `maths` pass expands it.

    It takes and gives scalar floats of one type, and a parameter that is annotated `float` takes a
    literal. It has no loops and no tables, as `bounds` never sees its body.
    """
    DEFERRED[function.__name__] = function
    return function


def is_accurate(operation: str, like: Any) -> Any:
    """Whether the device's own operation is good enough for that type. The launch decides.

    Only a deferred function may ask. `Device.is_accurate` has the answers.
    """
    raise NotImplementedError


def device_quotient(a: Any, b: Any) -> Any:
    """The device's own `a / b`: within 2.5 ULP of an `f32`, if `b` is neither tiny nor huge."""
    raise NotImplementedError


def is_fast() -> bool:
    """Whether the kernel has `fastmath`, and so no use for NaN and infinity."""
    raise NotImplementedError


def accumulate(pair: Any, value: Any) -> Any:
    """Adds every component of `value` to the compensated sum in `pair`."""
    raise NotImplementedError


def multiply_add(total: Any, a: Any, b: Any) -> Any:
    """One step of a dot product, which may be fused and reordered."""
    raise NotImplementedError


def compare_exchange_bits(place: Any, expected: Any, value: Any) -> Any:
    """An atomic compare-and-swap of an element's bits. Returns the old bits."""
    raise NotImplementedError


def atomic_bits(place: Any) -> Any:
    """An atomic load of an element's bits."""
    raise NotImplementedError
