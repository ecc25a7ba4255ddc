"""Mesa 22.3 misorders a constant and an integer that was sign-extended to 64 bits."""

from __future__ import annotations

from spvbuild.ir import Editor, Instruction, Op
from spvbuild.ir.grammar import opcodes_in
from spvbuild.ir.types import number_width

_UNSIGNED = {
    Op.SLessThan: Op.ULessThan,
    Op.SLessThanEqual: Op.ULessThanEqual,
    Op.SGreaterThan: Op.UGreaterThan,
    Op.SGreaterThanEqual: Op.UGreaterThanEqual,
}
_MOVES = {*opcodes_in("Composite"), Op.Bitcast, Op.Select, Op.Phi}
"""The driver can see through these."""


def rewrite(found: Instruction, edit: Editor) -> bool:
    """With their top bits flipped, signed integers are in the order of unsigned ones."""
    if found.op not in _UNSIGNED or number_width(found.operands[0].type) != 64:
        return False
    if not _may_be_sign_extended(found.operands):
        return False
    flipped = [
        edit.insert(found, Op.BitwiseXor, each.type, each, edit.constant(each.type, 1 << 63))
        for each in found.operands
    ]
    edit.rewrite(found, _UNSIGNED[found.op], *flipped)
    return True


def _may_be_sign_extended(values: list[Instruction]) -> bool:
    pending, seen = list(values), set(values)
    for value in pending:
        if value.op == Op.SConvert:
            return True
        if value.op in _MOVES:
            pending += [part for part in value.references() if part not in seen]
            seen.update(value.references())
    return False
