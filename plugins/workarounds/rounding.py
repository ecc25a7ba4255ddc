"""Without AVX-512, Mesa's CPU driver truncates and rounds a 64-bit float as if it had 32 bits.

It leaves whatever is past 2**24 as it is, and rounds 1.5 to 1. Its floor and ceiling are right.
"""

from __future__ import annotations

from spvbuild.ir import Instruction, Module, Op
from spvbuild.ir.names import Glsl
from spvbuild.ir.operations import glsl, operation_of
from spvbuild.ir.types import number_width
from spvbuild.unit import Unit
from spvbuild_plugins.workarounds.formula import Formula

_FLOOR, _CEIL, _TRUNC = glsl(Glsl.Floor), glsl(Glsl.Ceil), glsl(Glsl.Trunc)
_HALF = 0x3FE << 52
_ROUNDINGS = (_TRUNC, glsl(Glsl.Round), glsl(Glsl.RoundEven), Op.FRem)


def at_risk(module: Module) -> list[Instruction]:
    return [
        found
        for function in module.bodies()
        for found in function.instructions()
        if found.op in (Op.ExtInst, Op.FRem) and operation_of(found)[0] in _ROUNDINGS
        if number_width(found.type) == 64
    ]


def run(unit: Unit) -> None:
    for found in at_risk(unit.module):
        unit.edit.replace(found, _Rounder(found, unit.edit).result())


class _Rounder(Formula):
    def result(self) -> Instruction:
        operation, (x, *rest) = operation_of(self._original)
        if operation == Op.FRem:
            quotient = self._truncated(self._float(Op.FDiv, x, *rest))
            return self._float(Op.FSub, x, self._float(Op.FMul, quotient, *rest))
        return self._truncated(x) if operation == _TRUNC else self._nearest(x)

    def _truncated(self, x: Instruction) -> Instruction:
        return self._rounded(x, self._test(Op.FOrdLessThan, x, self._edit.constant(self._type, 0)))

    def _nearest(self, x: Instruction) -> Instruction:
        floor, half = self._float(_FLOOR, x), self._edit.constant(self._type, _HALF)
        fraction, halved = self._float(Op.FSub, x, floor), self._float(Op.FMul, floor, half)
        is_odd = self._test(Op.FOrdNotEqual, halved, self._float(_FLOOR, halved))
        tie_goes_up = self._test(Op.LogicalAnd, is_odd, self._test(Op.FOrdEqual, fraction, half))
        is_past_half = self._test(Op.FOrdGreaterThan, fraction, half)
        return self._rounded(x, self._test(Op.LogicalOr, is_past_half, tie_goes_up))

    def _rounded(self, x: Instruction, is_up: Instruction) -> Instruction:
        return self._float(Op.Select, is_up, self._float(_CEIL, x), self._float(_FLOOR, x))
