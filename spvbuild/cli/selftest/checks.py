"""The types of checks and of their results, and helpers that the groups of checks share."""

import ast
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import spvbuild as spv
from spvbuild import Array, Array2D

Values = NDArray[Any]


class Comparison(NamedTuple):
    """One result of a launch, with NumPy's result to compare it with."""

    label: str
    found: Values
    expected: Any
    ulps: float = 0
    """The allowed error. If it is 0, a zero must have the right sign too."""
    operands: Mapping[str, Values] = {}
    """The operands of each element, for the report."""
    mask: Any = True
    """The elements for which a result is guaranteed."""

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
        return np.flatnonzero(~is_right & self.mask)

    def errors(self) -> Any:
        """The error of each element, in ULP."""
        ulp = np.spacing(abs(self.expected).astype(self.found.dtype))
        return abs(self.found - self.expected) / ulp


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
    """One line of the report: a name, and the launches that test it."""

    name: str
    run: Callable[[], Iterable[Result]]
    """Launches kernels on the current device, with the same arguments each time."""
    features: tuple[str, ...] = ()
    """The required features that a launch would not itself report as missing."""


def seeded_generator() -> np.random.Generator:
    """A new random generator with a fixed seed."""
    return np.random.default_rng(0)


def small_numbers(dtype: Any, *shape: int) -> Values:
    """An array of small whole numbers, whose sums are exact in any order."""
    low = 0 if np.dtype(dtype).kind == "u" else -9
    return np.random.default_rng(shape).integers(low, 10, shape).astype(dtype)


def short_name(dtype: Any) -> str:
    """A dtype's name in the kernel language, such as `f32`."""
    return f"{np.dtype(dtype).kind}{8 * np.dtype(dtype).itemsize}"


Formulas = Callable[[Any, Any], tuple[Any, ...]]


def formula_check(
    name: str,
    formulas: Formulas,
    operands: Callable[[], tuple[Values, Values]],
    result: Any,
    ulps: float = 0,
    features: tuple[str, ...] = (),
    is_promised: Callable[[Values, Any], Any] | None = None,
) -> Check:
    """A check that runs `formulas`, which returns a tuple, both in a kernel and in Python.

    Every expression is stored as `result`. With `ulps`, NumPy computes in f64.
    """

    @cache
    def prepared() -> tuple[Any, Values, Values, Values]:
        a, b = operands()
        given = (a.astype(np.float64), b.astype(np.float64)) if ulps else (a, b)
        expected = np.array(list(map(formulas, *given)), np.float64 if ulps else result).T
        return _kernel(formulas, a.dtype.type, b.dtype.type, result)[len(a)], a, b, expected

    def run() -> Iterator[Comparison]:
        launch, a, b, expected = prepared()
        launch(a, b, found := np.zeros(expected.shape, result))
        for label, row, reference in zip(_labels(formulas), found, expected, strict=True):
            mask = is_promised(reference, result) if is_promised else True
            yield Comparison(label, row, reference, ulps, {"a": a, "b": b}, mask)

    return Check(name, run, features)


def is_normal(values: Values, dtype: Any) -> Any:
    """The mask of values that are neither near the subnormal range nor near overflow."""
    limits = np.finfo(dtype)
    return (abs(values) >= 2 * limits.tiny) & (abs(values) <= limits.max / 2)


def _kernel(formulas: Formulas, first: Any, second: Any, result: Any) -> Any:
    @spv.kernel
    def evaluate(a: Array[first], b: Array[second], out: Array2D[result]) -> None:
        i = spv.global_id.x
        for row, value in enumerate(formulas(a[i], b[i])):
            out[row, i] = result(value)

    return evaluate


def _labels(formulas: Formulas) -> list[str]:
    """The source of each expression."""
    function: Any = ast.parse(inspect.getsource(formulas)).body[0]
    return list(map(ast.unparse, function.body[-1].value.elts))
