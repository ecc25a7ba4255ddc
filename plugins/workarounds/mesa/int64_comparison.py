"""Mesa 22.3 misorders a constant and an integer that was sign-extended to 64 bits.

It finds the extension behind vectors, selects and clamps, so every comparison near one is at risk.
"""

from __future__ import annotations

from spvbuild.ir import Op
from spvbuild.ir.types import number_width
from spvbuild.unit import Unit
from spvbuild_plugins.workarounds.emitter import Emitter

_UNSIGNED = {
    Op.SLessThan: Op.ULessThan,
    Op.SLessThanEqual: Op.ULessThanEqual,
    Op.SGreaterThan: Op.UGreaterThan,
    Op.SGreaterThanEqual: Op.UGreaterThanEqual,
}


def run(unit: Unit) -> None:
    """Makes signed 64-bit comparisons unsigned: flipping both sign bits keeps the order."""
    for function in unit.module.bodies():
        body = function.instructions()
        if any(each.op == Op.SConvert and number_width(each.type) == 64 for each in body):
            for test in body:
                if test.op in _UNSIGNED and number_width(test.operands[0].type) == 64:
                    emit = Emitter(test, unit.edit)
                    flipped = [emit(Op.BitwiseXor, x.type, x, 1 << 63) for x in test.operands]
                    unit.edit.rewrite(test, _UNSIGNED[test.op], *flipped)
