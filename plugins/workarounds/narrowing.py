"""Without `RoundingModeRTE` a driver may truncate a conversion, as some NVIDIA cards do to f16.

The pass is for Python kernels, on any device that cannot promise that mode, such as SwiftShader.
It rounds the value in its own type, by exact steps, so that the conversion has nothing to round.
"""

from __future__ import annotations

import struct
from typing import NamedTuple

from spvbuild.ir import Editor, Glsl, Instruction, Op
from spvbuild.ir.operations import HIGHEST_BIT, SABS, SMAX, glsl
from spvbuild.ir.types import lanes_of, number_width, width_of
from spvbuild.unit import Unit

_LDEXP, _FREXP = glsl(Glsl.Ldexp), glsl(Glsl.FrexpStruct)
_FROM_INTEGER = (Op.ConvertSToF, Op.ConvertUToF)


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
            if found.op not in (Op.FConvert, *_FROM_INTEGER) or not number_width(found.type):
                continue
            width, source = width_of(found.type), width_of(found.operands[0].type)
            if found.op == Op.FConvert:
                if width < source:
                    round_first(found, edit)
            elif source > _FORMATS[width].digits:
                _round_integer_first(found, edit)


def _round_integer_first(conversion: Instruction, edit: Editor) -> None:
    (x,), lanes = conversion.operands, lanes_of(conversion.type)
    word, truth = (edit.vector_type(each, lanes) for each in (edit.int_type(), edit.bool_type()))
    whole = edit.vector_type(edit.int_type(width_of(x.type)), lanes)

    def new(operation: int, type: Instruction, *operands: Instruction | int) -> Instruction:
        values = (edit.constant(type, o) if isinstance(o, int) else o for o in operands)
        return edit.operation(conversion, operation, type, *values)

    if width_of(conversion.type) == 16:  # An integer that f32 rounds is far past the largest f16.
        f32 = edit.vector_type(edit.declare(Op.TypeFloat, None, 32), lanes)
        edit.rewrite(conversion, Op.FConvert, new(conversion.op, f32, x))
        round_first(conversion, edit)
        return
    is_signed = conversion.op == Op.ConvertSToF
    size = new(SABS, whole, x) if is_signed else x
    top = new(Op.ShiftRightLogical, whole, size, _FORMATS[width_of(conversion.type)].digits)
    if width_of(whole) == 64:
        high = new(Op.UConvert, word, new(Op.ShiftRightLogical, whole, top, 32))
        last = new(
            Op.Select,
            word,
            new(Op.IEqual, truth, high, edit.zero(word)),
            new(HIGHEST_BIT, word, new(Op.UConvert, word, top)),
            new(Op.IAdd, word, new(HIGHEST_BIT, word, high), 32),
        )
    else:
        last = new(HIGHEST_BIT, word, top)
    dropped = new(Op.IAdd, word, last, 1)
    kept = new(Op.ShiftRightLogical, whole, size, dropped)
    unit = new(Op.ShiftLeftLogical, whole, 1, dropped)
    rest = new(Op.BitwiseAnd, whole, size, new(Op.ISub, whole, unit, 1))
    # Twice the rest passes the unit beyond a tie, and at a tie if the odd bit is added.
    vote = new(Op.IAdd, whole, new(Op.IAdd, whole, rest, rest), new(Op.BitwiseAnd, whole, kept, 1))
    carry = new(Op.Select, whole, new(Op.UGreaterThan, truth, vote, unit), 1, 0)
    digits = new(Op.ConvertUToF, conversion.type, new(Op.IAdd, whole, kept, carry))
    result = new(_LDEXP, conversion.type, digits, dropped)
    if is_signed:
        is_negative = new(Op.SLessThan, truth, x, edit.zero(x.type))
        result = new(
            Op.Select, result.type, is_negative, new(Op.FNegate, result.type, result), result
        )
    edit.replace(conversion, result)


def round_first(conversion: Instruction, edit: Editor) -> None:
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
