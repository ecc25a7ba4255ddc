"""Component-wise float operations that are not constant-folded, since devices round differently."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from spvbuild.ir import Glsl, Op
from spvbuild.ir.operations import glsl
from spvbuild.ir.semantics import Components, Semantics
from spvbuild.runtime.simulator.builder import RULES, Builder, Value, rule
from spvbuild.runtime.simulator.machine import U32
from spvbuild.runtime.simulator.operations.arithmetic import as_struct, componentwise, pairs
from spvbuild.runtime.simulator.operations.variables import store
from spvbuild.runtime.simulator.pointers import Pointer


def _float(compute: Callable[..., Any], undefined: Callable[..., Any] | None = None) -> Semantics:
    """Float semantics, undefined where GLSL.std.450 says so. A NaN is in every domain."""
    return Semantics("f", "f", compute, undefined and (lambda _, *values: ~undefined(*values)))


def _fused(a: Components, b: Components, c: Components) -> Any:
    """A multiply-add in f64, where a narrower product is exact. Vulkan also allows rounding it."""
    return a.astype(np.float64) * b + c


def _smooth_step(low: Components, high: Components, x: Components) -> Any:
    t = ((x - low) / (high - low)).clip(0, 1)
    return t * t * (3 - 2 * t)


def _quantize(x: Components) -> Any:
    half = x.astype(np.float16)
    return np.where(abs(half) < np.finfo(np.float16).tiny, np.copysign(0, half), half)


def _scale(x: Components, exponent: Components) -> Any:
    return np.ldexp(x, exponent.astype(np.int64).clip(-4096, 4096).astype(np.intc))


_CLAMP = _float(lambda x, low, high: np.fmin(np.fmax(x, low), high), lambda _, a, b: a > b)
_CORE = {
    Op.FDiv: _float(np.divide),
    # Vulkan takes the accuracy of these two from their formulas.
    Op.FRem: _float(lambda x, y: x - y * np.trunc(x / y), lambda _, y: y == 0),
    Op.FMod: _float(lambda x, y: x - y * np.floor(x / y), lambda _, y: y == 0),
    Op.FmaKHR: _float(_fused),
    Op.QuantizeToF16: _float(_quantize),
}
_FUNCTIONS = {
    Glsl.Round: _float(np.rint),
    Glsl.RoundEven: _float(np.rint),
    Glsl.Trunc: _float(np.trunc),
    Glsl.Floor: _float(np.floor),
    Glsl.Ceil: _float(np.ceil),
    Glsl.Fract: _float(lambda x: x - np.floor(x)),
    Glsl.FAbs: _float(np.abs),
    Glsl.FSign: _float(np.sign),
    Glsl.Radians: _float(np.radians),
    Glsl.Degrees: _float(np.degrees),
    Glsl.Sin: _float(np.sin),
    Glsl.Cos: _float(np.cos),
    Glsl.Tan: _float(np.tan),
    Glsl.Asin: _float(np.arcsin, lambda x: abs(x) > 1),
    Glsl.Acos: _float(np.arccos, lambda x: abs(x) > 1),
    Glsl.Atan: _float(np.arctan),
    Glsl.Atan2: _float(np.arctan2, lambda y, x: (x == 0) & (y == 0)),
    Glsl.Sinh: _float(np.sinh),
    Glsl.Cosh: _float(np.cosh),
    Glsl.Tanh: _float(np.tanh),
    Glsl.Asinh: _float(np.arcsinh),
    Glsl.Acosh: _float(np.arccosh, lambda x: x < 1),
    Glsl.Atanh: _float(np.arctanh, lambda x: abs(x) >= 1),
    Glsl.Pow: _float(np.power, lambda x, y: (x < 0) | ((x == 0) & (y <= 0))),
    Glsl.Exp: _float(np.exp),
    Glsl.Exp2: _float(np.exp2),
    Glsl.Log: _float(np.log, lambda x: x <= 0),
    Glsl.Log2: _float(np.log2, lambda x: x <= 0),
    Glsl.Sqrt: _float(np.sqrt, lambda x: x < 0),
    Glsl.InverseSqrt: _float(lambda x: 1 / np.sqrt(x), lambda x: x <= 0),
    Glsl.FMin: _float(np.fmin),
    Glsl.NMin: _float(np.fmin),
    Glsl.FMax: _float(np.fmax),
    Glsl.NMax: _float(np.fmax),
    Glsl.FClamp: _CLAMP,
    Glsl.NClamp: _CLAMP,
    Glsl.FMix: _float(lambda x, y, a: x * (1 - a) + y * a),
    Glsl.Step: _float(lambda edge, x: ~(x < edge)),
    Glsl.SmoothStep: _float(_smooth_step, lambda low, high, _: low >= high),
    Glsl.Fma: _float(_fused),
    Glsl.Ldexp: Semantics("fi", "f", _scale),
}
SEMANTICS = _CORE | {glsl(function): semantics for function, semantics in _FUNCTIONS.items()}
for _operation, _semantics in SEMANTICS.items():
    RULES[_operation] = partial(componentwise, _semantics)

_MODF = _float(np.modf)
_FREXP = Semantics("f", "i", np.frexp, lambda _, x: np.isfinite(x))
RULES[glsl(Glsl.ModfStruct)] = partial(as_struct, _MODF)
RULES[glsl(Glsl.FrexpStruct)] = partial(as_struct, _FREXP)


@rule(glsl(Glsl.Modf), glsl(Glsl.Frexp))
def _split_through_pointer(build: Builder, x: Value, pointer: Pointer) -> Value:
    dtype, is_modf = build.dtypes()[0], build.origin.operands[1] == Glsl.Modf
    semantics, second = (_MODF, dtype) if is_modf else (_FREXP, U32)
    fraction, rest = pairs(semantics, build, [dtype, second], x)
    store(build, pointer, rest)
    return fraction
