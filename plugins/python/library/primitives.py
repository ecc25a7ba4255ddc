"""What the library may use that kernels may not: SPIR-V's own operations, with their traps."""

from __future__ import annotations

from typing import Any, NamedTuple


class Primitive(NamedTuple):
    """An opcode or a GLSL function. Its result has `type`, or else its first operand's type."""

    name: str


class _Operations:
    def __getattr__(self, name: str) -> Any:
        return Primitive(name)


spirv: Any = _Operations()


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
    raise NotImplementedError


def atomic_bits(place: Any) -> Any:
    raise NotImplementedError
