"""Mesa 22.3 misorders a constant and an integer that was sign-extended to 64 bits.

It finds the extension behind vectors, selects and clamps, so every comparison near one is at risk.
"""

from __future__ import annotations

from spvbuild.ir import Editor, Function, Instruction, Op
from spvbuild.ir.types import number_width
from spvbuild.unit import Unit

_UNSIGNED = {
    Op.SLessThan: Op.ULessThan,
    Op.SLessThanEqual: Op.ULessThanEqual,
    Op.SGreaterThan: Op.UGreaterThan,
    Op.SGreaterThanEqual: Op.UGreaterThanEqual,
}


def run(unit: Unit) -> None:
    for function in unit.module.bodies():
        for test in at_risk(function):
            _rewrite(test, unit.edit)


def at_risk(function: Function) -> list[Instruction]:
    body = function.instructions()
    if not any(found.op == Op.SConvert and number_width(found.type) == 64 for found in body):
        return []
    tests = (found for found in body if found.op in _UNSIGNED)
    return [test for test in tests if number_width(test.operands[0].type) == 64]


def _rewrite(test: Instruction, edit: Editor) -> None:
    """With their top bits flipped, signed integers are in the order of unsigned ones."""
    flipped = [
        edit.insert(test, Op.BitwiseXor, each.type, each, edit.constant(each.type, 1 << 63))
        for each in test.operands
    ]
    edit.rewrite(test, _UNSIGNED[test.op], *flipped)
