"""The derivatives of the library's functions that work on bits or choose between formulas.

A rule takes the function's arguments, its result and the result's gradient. A deferred function
needs none: the `gradients` pass sees it whole.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from spvbuild.lang import select
from spvbuild_plugins.python.library import arrays, complex_functions, floats


def _of_copysign(x: Any, y: Any, result: Any, gradient: Any) -> Any:
    return select(floats.signbit(x) == floats.signbit(y), gradient, -gradient), None


def _of_special(condition: Any, value: Any, otherwise: Any, result: Any, gradient: Any) -> Any:
    return None, None, gradient


def _of_modf(x: Any, result: Any, gradient: Any) -> Any:
    return gradient[0]


def _of_frexp(x: Any, result: Any, gradient: Any) -> Any:
    return floats.ldexp(gradient[0], -result[1])


def _of_nextafter(x: Any, towards: Any, result: Any, gradient: Any) -> Any:
    return gradient, None


def _of_remainder(a: Any, b: Any, result: Any, gradient: Any) -> Any:
    return gradient, gradient * np.rint((result - a) / b)


def _of_norm(total: Any, order: Any, result: Any, gradient: Any) -> Any:
    return select(total == 0, 0, gradient * result / total / order), None


def _times_conjugate(gradient: Any, slope: Any) -> Any:
    """The gradient of the parts of `z`, where `slope` is the complex derivative by `z`."""
    (g, h), (p, q) = gradient, slope
    return g * p + h * q, h * p - g * q


def _of_complex_sqrt(x: Any, y: Any, result: Any, gradient: Any) -> Any:
    return _times_conjugate(gradient, complex_functions.reciprocal(2 * result[0], 2 * result[1]))


def _of_complex_log(x: Any, y: Any, result: Any, gradient: Any) -> Any:
    return _times_conjugate(gradient, complex_functions.reciprocal(x, y))


def _of_complex_arctanh(x: Any, y: Any, result: Any, gradient: Any) -> Any:
    return _times_conjugate(gradient, complex_functions.reciprocal(1 - x * x + y * y, -2 * x * y))


def _of_complex_power(x: Any, y: Any, c: Any, d: Any, result: Any, gradient: Any) -> Any:
    by_base = _times_conjugate(gradient, complex_functions.power(x, y, c - 1, d))
    by_power = _times_conjugate(gradient, complex_functions.log(x, y))
    return (*_times_conjugate(by_base, (c, d)), *_times_conjugate(by_power, result))


RULES: dict[Any, Any] = {
    floats.copysign: _of_copysign,
    floats.special: _of_special,
    floats.modf: _of_modf,
    floats.frexp: _of_frexp,
    floats.nextafter: _of_nextafter,
    floats.fmod: _of_remainder,
    floats.remainder: _of_remainder,
    floats.nearest_remainder: _of_remainder,
    floats.quotient: None,
    floats.exponent_of: None,
    arrays.norm_from: _of_norm,
    complex_functions.sqrt: _of_complex_sqrt,
    complex_functions.log: _of_complex_log,
    complex_functions.arctanh: _of_complex_arctanh,
    complex_functions.power: _of_complex_power,
}
"""None is the rule of a function that is constant between its steps."""
