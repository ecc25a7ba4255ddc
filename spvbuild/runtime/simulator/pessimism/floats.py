"""The worst device's rule for each float operation."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from spvbuild.ir import Decoration, Glsl, Op
from spvbuild.ir.operations import glsl
from spvbuild.ir.semantics import SEMANTICS, Components, Semantics
from spvbuild.runtime.simulator.builder import Builder, Rule, Value
from spvbuild.runtime.simulator.machine import DType
from spvbuild.runtime.simulator.operations import geometry, subgroups
from spvbuild.runtime.simulator.operations.arithmetic import COMPONENTWISE, componentwise
from spvbuild.runtime.simulator.pessimism.accuracy import inverse_sqrt, with_worst_errors
from spvbuild.runtime.simulator.pessimism.rounding import FloatControls

_CONVERSIONS = (Op.FConvert, Op.ConvertSToF, Op.ConvertUToF)
_SUBGROUP_REDUCTIONS = {Op.GroupNonUniformFAdd: np.add, Op.GroupNonUniformFMul: np.multiply}
_EVERY_WIDTH = frozenset({16, 32, 64})


@cache
def float_rules(controls: FloatControls) -> dict[int, Rule]:
    """The rules that replace the usual ones for an entry point with these float controls."""
    fused = _on_plain_arrays(controls.fused_multiply_add)
    formulas: dict[int, Callable[..., Any]] = {
        Op.FmaKHR: fused,
        glsl(Glsl.Fma): lambda a, b, c: (
            fused(a, b, c) if controls.is_exact("fma", a) else a * b + c
        ),
        glsl(Glsl.InverseSqrt): _on_plain_arrays(inverse_sqrt),
        glsl(Glsl.Ldexp): _on_plain_arrays(controls.scale),
        # The device chooses how a tie is rounded, and which operand these give for a NaN.
        glsl(Glsl.Round): _on_plain_arrays(_round_ties_to_zero),
        glsl(Glsl.FMin): np.minimum,
        glsl(Glsl.FMax): np.maximum,
        glsl(Glsl.FClamp): lambda x, low, high: np.minimum(np.maximum(x, low), high),
    }
    # The commonest operations are several times faster without `with_worst_errors`.
    direct = {Op.FAdd: controls.add, Op.FSub: controls.subtract, Op.FMul: controls.multiply}
    rules: dict[int, Rule] = {}
    for operation, semantics in COMPONENTWISE.items():
        if "f" in semantics.operand_kinds:
            compute = with_worst_errors(controls, formulas.get(operation, semantics.compute))
            if operation in direct:
                compute = partial(_on_flushed, controls, direct[operation])
            rules[operation] = partial(componentwise, semantics._replace(compute=compute))
    for operation in _CONVERSIONS:
        rules[operation] = partial(_convert, controls, operation)
    halves = {glsl(Glsl.PackHalf2x16): _on_plain_arrays(partial(_pack_halves, controls))}
    for operation, formula in (geometry.FUNCTIONS | halves).items():
        if operation not in (glsl(Glsl.PackDouble2x32), glsl(Glsl.UnpackDouble2x32)):
            rules[operation] = partial(geometry.on_arrays, with_worst_errors(controls, formula))
    for operation, combine in _SUBGROUP_REDUCTIONS.items():
        scan = with_worst_errors(controls, partial(combine.accumulate, axis=1))
        rules[operation] = partial(subgroups.reduce_by, combine, "f", scan=scan)
    return rules


def _on_plain_arrays(function: Callable[..., Components]) -> Callable[..., Components]:
    return lambda *values: function(*map(np.asarray, values))


def _on_flushed(
    controls: FloatControls, function: Callable[..., Components], a: Components, b: Components
) -> Any:
    return function(controls.flush(a), controls.flush(b))


def _round_ties_to_zero(x: Components) -> Components:
    return np.where(abs(x - np.trunc(x)) == 0.5, np.trunc(x), np.rint(x))


def _pack_halves(controls: FloatControls, vector: Components) -> Components:
    return geometry.reinterpret(controls.convert(vector, np.dtype("f2")), "u4")


def _convert(controls: FloatControls, operation: int, build: Builder, value: Value) -> Value:
    if build.origin.is_decorated(Decoration.FPRoundingMode):  # `componentwise` takes only RTE.
        controls = controls._replace(rounds_to_even=_EVERY_WIDTH)
    return componentwise(_conversion(controls, operation, build.dtypes()[0]), build, value)


@cache
def _conversion(controls: FloatControls, operation: int, dtype: DType) -> Semantics:
    return SEMANTICS[operation]._replace(
        compute=lambda x: controls.convert(controls.flush(x), dtype)
    )
