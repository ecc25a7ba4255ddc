"""Without `RoundingModeRTE` a driver may truncate a conversion, as some NVIDIA cards do to f16.

The pass is for Python kernels, on any device that cannot promise that mode. It rounds the value in
its own wider type, by exact steps, so that the conversion has nothing left to round.
"""

from __future__ import annotations

import struct
from typing import NamedTuple

from spvbuild.ir import Editor, Glsl, Instruction, Op
from spvbuild.ir.operations import SMAX, glsl
from spvbuild.ir.types import lanes_of, number_width, width_of
from spvbuild.plugin import Unit

_LDEXP, _FREXP = glsl(Glsl.Ldexp), glsl(Glsl.FrexpStruct)


class _Format(NamedTuple):
    code: str
    digits: int
    least_exponent: int
    """Of the least subnormal number."""
    overflow: float
    """Halfway past the largest number, from where the nearest is infinity."""


_FORMATS = {
    16: _Format("<e", 11, -24, 2.0**16 - 2.0**4),
    32: _Format("<f", 24, -149, 2.0**128 - 2.0**103),
    64: _Format("<d", 53, -1074, float("inf")),
}


def run(unit: Unit) -> None:
    edit = unit.edit
    for function in unit.module.bodies():
        for found in function.instructions():
            width = number_width(found.type)
            if found.op in (Op.ConvertSToF, Op.ConvertUToF) and width == 16:
                # An integer that f32 must round is far past the largest f16.
                f32 = edit.vector_type(edit.declare(Op.TypeFloat, None, 32), lanes_of(found.type))
                edit.rewrite(found, Op.FConvert, edit.insert(found, found.op, f32, *found.operands))
            if found.op == Op.FConvert and width and width < width_of(found.operands[0].type):
                _round_first(found, edit)


def _round_first(conversion: Instruction, edit: Editor) -> None:
    (x,), narrow, lanes = conversion.operands, conversion.type, lanes_of(conversion.type)
    wide, target = x.type, _FORMATS[width_of(narrow)]
    truth = edit.vector_type(edit.bool_type(), lanes)
    integer = edit.vector_type(edit.int_type(signed=True), lanes)

    def new(operation: int, type: Instruction, *operands: Instruction | int) -> Instruction:
        return edit.operation(conversion, operation, type, *operands)

    def number(type: Instruction, value: float) -> Instruction:
        bits = struct.pack(_FORMATS[width_of(type)].code, value)
        return edit.constant(type, int.from_bytes(bits, "little"))

    parts = new(_FREXP, edit.declare(Op.TypeStruct, None, wide, integer), x)
    exponent = new(Op.CompositeExtract, integer, parts, 1)
    last_digit = new(Op.ISub, integer, exponent, edit.constant(integer, target.digits))
    last_digit = new(SMAX, integer, last_digit, edit.constant(integer, target.least_exponent))
    scaled = new(_LDEXP, wide, x, new(Op.SNegate, integer, last_digit))
    rounded = new(_LDEXP, wide, new(glsl(Glsl.RoundEven), wide, scaled), last_digit)
    is_in_range = new(
        Op.FOrdLessThan, truth, new(glsl(Glsl.FAbs), wide, x), number(wide, target.overflow)
    )
    beyond = new(Op.FMul, wide, x, number(wide, float("inf")))  # NaN stays NaN.
    edit.set_operands(conversion, [new(Op.Select, wide, is_in_range, rounded, beyond)])
