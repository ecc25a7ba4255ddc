"""Division, square roots and the maths functions, on normal operands and results."""

import math
from functools import partial
from typing import Any

import numpy as np

from spvbuild import f16, f32, f64, i32
from spvbuild.cli.selftest.checks import Values, formula_check, is_normal, seeded_generator

_COUNT = 256
_NEAR_TIE = 0.501
"""A square root that is this close to halfway may be rounded in either direction."""
_ULPS = 4
_F64_ULPS = _ULPS + 1
"""In f64 NumPy's own result may be off by one."""


def _quotients(a: Any, b: Any) -> tuple[Any, ...]:
    return a / b, 1 / a, a / 3, i32(a / a)


def _roots(a: Any, b: Any) -> tuple[Any, ...]:
    return np.sqrt(abs(a)), np.sqrt(abs(b))


def _powers(a: Any, b: Any) -> tuple[Any, ...]:
    return (
        np.exp(a), np.exp2(a), np.expm1(a), np.log(a), np.log2(a), np.log10(a), np.log1p(a),
        abs(a) ** b, np.cbrt(a), np.hypot(a, b), np.sinh(a), np.cosh(a), np.tanh(a), np.arcsinh(a),
        np.arccosh(a), np.arctanh(a), math.erf(a), math.erfc(a),
    )  # fmt: skip


def _angles(a: Any, b: Any) -> tuple[Any, ...]:
    return np.sin(a), np.cos(a), np.tan(a), np.arcsin(a), np.arccos(a), np.arctan2(a, b)


def _common(a: Any, b: Any) -> tuple[Any, ...]:
    return a / b, np.sqrt(a), np.exp(a), np.log(a), np.sin(a)


def _operands(dtype: Any) -> tuple[Values, Values]:
    """Operands from every binade, and many where the functions are most used or hardest."""
    random, limits = seeded_generator(), np.finfo(dtype)
    sizes = np.concatenate([
        2 ** random.uniform(limits.minexp + 1, limits.maxexp - 1, 2 * _COUNT),
        1 + random.uniform(-0.01, 0.01, _COUNT),
        *(random.uniform(0.001, end, _COUNT) for end in (1, 10, 100, 1000)),
        np.arange(1, _COUNT + 1) ** 2 // 2 + 1,
    ])  # fmt: skip
    a = (sizes * random.choice([-1, 1, 1], len(sizes))).astype(dtype)
    return a, random.permutation(a)


_check = partial(formula_check, is_promised=is_normal)
_halves, _singles, _doubles = (partial(_operands, dtype) for dtype in (f16, f32, f64))
CHECKS = [
    _check("f32 division", _quotients, _singles, f32),
    _check("f32 square roots", _roots, _singles, f32, _NEAR_TIE),
    _check("f32 powers and logarithms", _powers, _singles, f32, _ULPS),
    _check("f32 trigonometry", _angles, _singles, f32, _ULPS),
    _check("f16", _common, _halves, f16, _ULPS),
    _check("f64", _common, _doubles, f64, _F64_ULPS),
]
