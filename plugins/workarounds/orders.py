"""Mesa 22.3 misorders a constant and an integer that was sign-extended to 64 bits."""

from __future__ import annotations

from spvbuild.ir import Editor, Instruction, Op
from spvbuild.ir.types import width_of

_UNSIGNED = {
    Op.SLessThan: Op.ULessThan,
    Op.SLessThanEqual: Op.ULessThanEqual,
    Op.SGreaterThan: Op.UGreaterThan,
    Op.SGreaterThanEqual: Op.UGreaterThanEqual,
}


def rewrite(found: Instruction, edit: Editor) -> bool:
    """With their top bits flipped, signed integers are in the order of unsigned ones."""
    if found.op not in _UNSIGNED or not any(map(_is_sign_extended, found.operands)):
        return False
    flipped = [
        edit.insert(found, Op.BitwiseXor, each.type, each, edit.constant(each.type, 1 << 63))
        for each in found.operands
    ]
    edit.rewrite(found, _UNSIGNED[found.op], *flipped)
    return True


def _is_sign_extended(value: Instruction) -> bool:
    return value.op == Op.SConvert and width_of(value.type) == 64
