"""The `workarounds` pass: exact rewrites of forms that Mesa's CPU driver gets wrong.

Each goes wrong only once the driver sees a constant, which may be a specialization constant. The
pass runs last, as its forms would hide facts from the ranges.
"""

from __future__ import annotations

from spvbuild.analysis.effects import is_pure
from spvbuild.ir import OUTSIDE, Editor, Instruction, Op
from spvbuild.ir.types import bits_of, lanes_of, width_of
from spvbuild.plugin import Pass, Unit, hookimpl

_UNSIGNED_ORDERS = {
    Op.SLessThan: Op.ULessThan,
    Op.SLessThanEqual: Op.ULessThanEqual,
    Op.SGreaterThan: Op.UGreaterThan,
    Op.SGreaterThanEqual: Op.UGreaterThanEqual,
}
_DEEPEST = 6


@hookimpl
def spvbuild_passes() -> list[Pass]:
    return [Pass("workarounds", work_around, stage="legalize")]


def work_around(unit: Unit) -> None:
    for function in unit.module.bodies():
        for found in function.instructions():
            is_division = found.op == Op.FDiv and found.type.op != Op.TypeCooperativeMatrixKHR
            if is_division and _may_be_a_constant_zero(found.operands[1]):
                _multiply_by_infinity_at_zero(found, unit.edit)
                unit.remark("a divisor may be a constant 0, which Mesa gets wrong", at=found)
            elif found.op in _UNSIGNED_ORDERS and any(map(_is_sign_extended, found.operands)):
                _compare_unsigned(found, unit.edit)
                unit.remark("compared unsigned, as Mesa 22.3 may misorder it", at=found)


def _may_be_a_constant_zero(divisor: Instruction) -> bool:
    if divisor.op == Op.ConstantComposite:
        return any(map(_may_be_a_constant_zero, divisor.operands))
    if (bits := bits_of(divisor)) is not None:
        return not bits % (1 << width_of(divisor.type) - 1)
    return _is_constant(divisor, _DEEPEST)


def _is_constant(value: Instruction, depth: int) -> bool:
    if value.block is OUTSIDE:
        return value.op != Op.Variable
    parts = value.references()
    return bool(depth) and is_pure(value) and all(_is_constant(part, depth - 1) for part in parts)


def _multiply_by_infinity_at_zero(division: Instruction, edit: Editor) -> None:
    """The driver folds the test away, and takes 1 / 0 rightly."""
    (dividend, divisor), type = division.operands, division.type

    def computed(op: int, *operands: Instruction) -> Instruction:
        made = edit.insert(division, op, type, *operands)
        edit.copy_attributes(division, made)
        return made

    width = width_of(type)
    one = edit.constant(type, {16: 0x3C00, 32: 0x7F << 23, 64: 0x3FF << 52}[width])
    truth = edit.vector_type(edit.bool_type(), lanes_of(type))
    is_zero = edit.insert(division, Op.FOrdEqual, truth, divisor, edit.constant(type, 0))
    at_zero = computed(Op.FMul, dividend, computed(Op.FDiv, one, divisor))
    otherwise = computed(Op.FDiv, dividend, divisor)
    edit.replace(division, edit.insert(division, Op.Select, type, is_zero, at_zero, otherwise))


def _is_sign_extended(value: Instruction) -> bool:
    return value.op == Op.SConvert and width_of(value.type) == 64


def _compare_unsigned(comparison: Instruction, edit: Editor) -> None:
    """With their top bits flipped, signed integers are in the order of unsigned ones."""
    flipped = [
        edit.insert(comparison, Op.BitwiseXor, each.type, each, edit.constant(each.type, 1 << 63))
        for each in comparison.operands
    ]
    edit.rewrite(comparison, _UNSIGNED_ORDERS[comparison.op], *flipped)
