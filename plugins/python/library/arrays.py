"""Loops over whole arrays, and the atomics on floats that SPIR-V lacks."""

from __future__ import annotations

from typing import Any

from spvbuild.lang import bitcast, i32, select
from spvbuild_plugins.python.library.integers import UNSIGNED
from spvbuild_plugins.python.library.primitives import atomic_bits, compare_exchange_bits


def fill(target: Any, value: Any) -> None:
    for at in range(len(target)):
        target[at] = value


def copy_into(target: Any, source: Any) -> None:
    assert len(target) == len(source), "the two sides of this assignment differ in length"
    for at, value in enumerate(source):
        target[at] = value


def total(values: Any, start: Any = 0) -> Any:
    for value in values:
        start = start + value
    return start


def product(values: Any, *, start: Any = 1) -> Any:
    for value in values:
        start = start * value
    return start


def best(values: Any, better: Any) -> Any:
    assert len(values) > 0, "an empty array has no least or greatest element"
    found = values[0]
    for value in values[1:]:
        found = better(found, value)
    return found


def any_of(values: Any) -> bool:
    for value in values:  # noqa: SIM110
        if value:
            return True
    return False


def all_of(values: Any) -> bool:
    for value in values:  # noqa: SIM110
        if not value:
            return False
    return True


def update_float(place: Any, value: Any, combine: Any) -> Any:
    """Tries until no other invocation has come between the read and the write."""
    seen = atomic_bits(place)
    while True:
        expected, old = seen, bitcast(seen, value.dtype.type)
        seen = compare_exchange_bits(place, expected, bitcast(combine(old, value), seen.dtype.type))
        if seen == expected:
            return old


def range_length(start: Any, stop: Any, step: Any) -> Any:
    unsigned = UNSIGNED[start.itemsize]
    span = select(step > 0, unsigned(stop - start), unsigned(start - stop))
    has_any = select(step > 0, start < stop, start > stop)
    return select(has_any, i32((span - 1) // unsigned(abs(step))) + 1, 0)


def range_item(start: Any, step: Any, at: Any) -> Any:
    if start.dtype.kind == "u" and not hasattr(step, "dtype") and step < 0:
        return start - start.dtype.type(at) * -step
    return start + start.dtype.type(at) * step
