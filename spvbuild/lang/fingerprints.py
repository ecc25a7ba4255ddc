"""Recognises a constant, although another processor may round its floats a little differently.

A fingerprint is a digest of all but the finite floats, and then those, or sums over blocks of them.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from spvbuild.lang.digests import digest

_MOST_SUMS = 64
_ULPS = 8
"""NumPy's vectorised functions may be 4 from the truth, either way."""


def fingerprint(value: Any) -> str | None:
    """None for a value that another process could not recognise."""
    exact, sums, _ = _parts(value)
    return exact and " ".join([exact, *map(repr, sums)])


def matches(value: Any, expected: str) -> bool:
    (exact, sums, slack), (first, *numbers) = _parts(value), expected.split(" ")
    if exact != first or len(sums) != len(numbers):
        return False
    return all(abs(a - float(b)) <= most for a, b, most in zip(sums, numbers, slack, strict=True))


def _parts(value: Any) -> tuple[str | None, list[float], list[float]]:
    """The digest, the sums, and how far each sum may be off."""
    arrays: list[Any] = []
    try:
        exact = digest(_without_floats(value, arrays))
    except RecursionError:
        exact = None
    if not exact or not (count := sum(each.size for each in arrays)):
        return exact, [], []
    floats = np.concatenate([each.astype(float) for each in arrays])
    slack = np.concatenate([_slack(each) for each in arrays])
    length = -(-count // _MOST_SUMS)
    # Unequal, so that a swap shows; and small, so that no sum overflows.
    weights = (2 - np.arange(count) % length * 0.618 % 1) / (2 * length)
    sums = (np.add.reduceat(each * weights, range(0, count, length)) for each in (floats, slack))
    return exact, next(sums).tolist(), next(sums).tolist()


def _without_floats(value: Any, arrays: list[Any]) -> Any:
    if isinstance(value, tuple | list) and set(map(type, value)) == {float}:
        return "floats", _without_floats(np.array(value), arrays)  # Far quicker than one by one.
    if isinstance(value, tuple | list):
        return [_without_floats(each, arrays) for each in value]
    if isinstance(value, float | np.floating | np.ndarray):
        array = np.asarray(value)
        if array.dtype.kind == "f":
            arrays.append(np.where(np.isfinite(array), array, 0).ravel())
            return type(value), array.dtype, np.isnan(array), array == np.inf, array == -np.inf
    return value


def _slack(array: Any) -> Any:
    """A wide float that an `f32` holds may have been worked out in one."""
    if array.dtype == np.float16:
        return abs(array.astype(float)) * float(np.finfo(np.float16).eps)
    with np.errstate(over="ignore"):
        is_single = array.astype(np.float32) == array
    step = np.where(is_single, float(np.finfo(np.float32).eps), np.finfo(float).eps)
    return abs(array.astype(float)) * (step * _ULPS)
