"""The functions to which Vulkan gives an error bound, each as far off as its bound allows.

The bounds are those of the specification's "Precision of Individual Operations". A hash of the
operands chooses the side. No execution mode covers these, so subnormal numbers are always flushed.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from spvbuild.ir.semantics import Components
from spvbuild.runtime.simulator.garbage import garbage_like, hashed
from spvbuild.runtime.simulator.pessimism.rounding import F64, flush

Bound = Callable[..., Any]
"""From the ULP of the exact result and the operands, to the greatest absolute error."""


def _within(bound: Bound, function: Callable[..., Components], *operands: Components) -> Components:
    dtype, operands = operands[0].dtype, tuple(map(flush, operands))
    exact = function(*(operand.astype(F64) for operand in operands))
    allowed = bound(_ulp(exact, dtype), *operands)
    if dtype == F64:  # NumPy's own result is rounded.
        allowed = allowed - np.spacing(abs(exact))
    error = np.where(hashed(*operands) & np.uint64(1), allowed, -allowed)
    found = (exact + error).astype(dtype)
    found = np.where(abs(found - exact) > allowed, np.nextafter(found, exact.astype(dtype)), found)
    is_special = ~np.isfinite(exact.astype(dtype)) | ~np.isfinite(allowed)
    # An error of some ULP leaves a zero as it is, and its sign too.
    is_special |= (abs(exact) < np.finfo(dtype).tiny) & (allowed < np.finfo(dtype).tiny)
    return flush(np.where(is_special, exact.astype(dtype), found))


def _ulp(exact: Components, dtype: Any) -> Components:
    """At a power of two it is the smaller gap. An f64 need have no more digits than an f32."""
    fraction, exponent = np.frexp(abs(exact))
    info = np.finfo(dtype)
    gap = np.ldexp(1.0, exponent - (fraction == 0.5) - min(info.nmant, 23) - 1)
    return np.maximum(gap * (exact != 0), float(info.smallest_subnormal))  # type: ignore[no-any-return]


def _by_width(x: Components, half: float, wider: float) -> float:
    return half if x.itemsize == 2 else wider


def divide(a: Components, b: Components) -> Components:
    """Past the promised range it is a product with the divisor's reciprocal, which is flushed."""
    found = _within(lambda ulp, *_: 2.5 * ulp, np.divide, a, b)
    return np.where(abs(b) > 1 / np.finfo(b.dtype).tiny, a * np.copysign(b.dtype.type(0), b), found)


def inverse_sqrt(x: Components) -> Components:
    return _within(lambda ulp, _: 2 * ulp, lambda x: 1 / np.sqrt(x), x)


def sqrt(x: Components) -> Components:
    return divide(np.ones(1, x.dtype), inverse_sqrt(x))


def _exponential_bound(ulp: Components, x: Components) -> Any:
    return (_by_width(x, 1, 3) + 2 * abs(x.astype(F64))) * ulp


def _logarithm_bound(ulp: Components, x: Components) -> Any:
    near_one = np.nextafter(_by_width(x, 2.0**-7, 2.0**-21), 0)  # This bound is a strict one.
    return np.where((x >= 0.5) & (x <= 2), near_one, 3 * ulp)


def _periodic(function: Callable[..., Components], x: Components) -> Components:
    """Outside [-pi, pi] it is any number from -1 to 1."""
    found = _within(lambda _, x: _by_width(x, 2.0**-7, 2.0**-11), function, x)
    is_outside = (abs(x.astype(F64)) > np.pi) & np.isfinite(x)
    return np.where(is_outside, np.sin(garbage_like(x.dtype, x)), found)


def _angle_bound(ulp: Components, x: Components, *_: Components) -> Any:
    return _by_width(x, 5, 4096) * ulp


BOUNDED: dict[Any, Callable[..., Components]] = {
    np.sin: partial(_periodic, np.sin),
    np.cos: partial(_periodic, np.cos),
    **{f: partial(_within, _exponential_bound, f) for f in (np.exp, np.exp2)},
    **{f: partial(_within, _logarithm_bound, f) for f in (np.log, np.log2)},
    **{f: partial(_within, _angle_bound, f) for f in (np.arctan, np.arctan2)},
}
"""By the NumPy function that each stands for."""
