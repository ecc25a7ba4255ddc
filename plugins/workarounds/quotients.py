"""Mesa gives anything for `x / 0`, and 0 for `0 / x`, wherever it can work out the zero.

No analysis foresees all that the driver folds, and a choice costs little beside a division. So
every operand that is not a nonzero literal is hidden from it.
"""

from __future__ import annotations

from spvbuild.ir import Op
from spvbuild.unit import Unit
from spvbuild_plugins.workarounds.hidden_zeros import Hider, may_be_zero


def run(unit: Unit) -> None:
    if unit.function is None:  # A shader's language promises nothing for these quotients.
        return
    for function in unit.module.bodies():
        hider = Hider(function, unit.edit)
        for found in [each for each in function.instructions() if each.op == Op.FDiv]:
            operands = [hider.hidden(x, found) if may_be_zero(x) else x for x in found.operands]
            unit.edit.set_operands(found, operands)
