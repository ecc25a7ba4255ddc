"""The `workarounds` pass: exact rewrites of forms that Mesa's CPU driver gets wrong.

Each goes wrong only once the driver sees a constant, which may be a specialization constant. The
pass runs last, as its forms would hide facts from the ranges.
"""

from __future__ import annotations

from spvbuild.ir import Capability
from spvbuild.plugin import Pass, Unit, hookimpl
from spvbuild_plugins.workarounds import orders, zeros


@hookimpl
def spvbuild_passes() -> list[Pass]:
    return [Pass("workarounds", work_around, stage="legalize")]


def work_around(unit: Unit) -> None:
    keeps_nan = Capability.SignedZeroInfNanPreserve in unit.module.capabilities
    for function in unit.module.bodies():
        for found in function.instructions():
            if zeros.rewrite(found, unit.edit, keeps_nan):
                unit.remark("an operand may be a constant 0, which Mesa gets wrong", at=found)
            elif orders.rewrite(found, unit.edit):
                unit.remark("compared unsigned, as Mesa 22.3 may misorder it", at=found)
