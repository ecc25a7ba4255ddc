"""What a check is, and how its results are compared."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Values = NDArray[Any]


class Comparison(NamedTuple):
    """One result of a launch, with what NumPy gives for it."""

    label: str
    found: Values
    expected: Any
    ulps: float = 0
    """The error that is allowed. With none, a zero must have the right sign too."""
    operands: Mapping[str, Values] = {}
    """The operands of each element, for the report."""
    counts: Any = True
    """The elements for which a result is promised."""

    def wrong(self) -> Values:
        """The flat positions of the wrong elements."""
        found, expected = np.broadcast_arrays(self.found, self.expected)
        is_right = found == expected
        if found.dtype.kind == "f":
            if self.ulps:
                is_right |= self.errors() <= self.ulps
            else:
                is_right &= np.signbit(found) == np.signbit(expected)
            is_right |= np.isnan(found) & np.isnan(expected)
        return np.flatnonzero(~is_right & self.counts)

    def errors(self) -> Any:
        """In ULP."""
        return abs(self.found - self.expected) / np.spacing(
            abs(self.expected).astype(self.found.dtype)
        )


class Failure(NamedTuple):
    """A launch that raised, where the rest of its check can still run."""

    label: str
    error: Exception


class Skip(NamedTuple):
    """A part of a check that is not run on this device."""

    label: str
    reason: str


Result = Comparison | Failure | Skip


class Check(NamedTuple):
    name: str
    run: Callable[[], Iterable[Result]]
    """Launches on the chosen device, with the same arguments each time."""
    needs: tuple[str, ...] = ()
    """The features that it needs, where a launch would not be refused for lack of them."""


def generator() -> np.random.Generator:
    return np.random.default_rng(0)


def small_numbers(dtype: Any, *shape: int) -> Values:
    """Whole numbers, whose sums are exact in any order."""
    least = 0 if np.dtype(dtype).kind == "u" else -9
    return np.random.default_rng(shape).integers(least, 10, shape).astype(dtype)


def short_name(dtype: Any) -> str:
    """As kernels spell it."""
    return f"{np.dtype(dtype).kind}{8 * np.dtype(dtype).itemsize}"
