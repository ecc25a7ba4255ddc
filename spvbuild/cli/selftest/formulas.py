"""Checks of a helper that returns a tuple of expressions: a kernel runs it, and so does Python."""

import ast
import inspect
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np

import spvbuild as spv
from spvbuild import Array, Array2D
from spvbuild.cli.selftest.checks import Check, Comparison, Values

Formulas = Callable[[Any, Any], tuple[Any, ...]]


def formula_check(
    name: str,
    formulas: Formulas,
    operands: Callable[[], tuple[Values, Values]],
    result: Any,
    ulps: float = 0,
    needs: tuple[str, ...] = (),
    is_promised: Callable[[Values, Any], Any] | None = None,
) -> Check:
    """Every expression is stored as `result`. With `ulps`, NumPy computes in f64."""

    @cache
    def prepared() -> tuple[Any, Values, Values, Values]:
        a, b = operands()
        given = (a.astype(np.float64), b.astype(np.float64)) if ulps else (a, b)
        expected = np.array(list(map(formulas, *given)), np.float64 if ulps else result).T
        return _kernel(formulas, a.dtype.type, b.dtype.type, result)[len(a)], a, b, expected

    def run() -> Iterator[Comparison]:
        launch, a, b, expected = prepared()
        launch(a, b, found := np.zeros(expected.shape, result))
        for label, row, right in zip(_labels(formulas), found, expected, strict=True):
            counts = is_promised(right, result) if is_promised else True
            yield Comparison(label, row, right, ulps, {"a": a, "b": b}, counts)

    return Check(name, run, needs)


def is_normal(values: Values, dtype: Any) -> Any:
    """Nothing is promised of subnormal numbers, nor of the edge of overflow."""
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
