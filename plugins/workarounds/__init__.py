"""The `workarounds` pass: exact rewrites of forms that Mesa's CPU driver gets wrong.

The pass runs last, as its forms would hide facts from the ranges.
"""

from __future__ import annotations

from spvbuild.analysis.launch.inputs import IS_MESA, LOOP_LIMIT
from spvbuild.ir import Capability
from spvbuild.plugin import Pass, Unit, hookimpl
from spvbuild_plugins.workarounds import counters, indices, orders, results, rounding, zeros

# Only Mesa's CPU driver before 26.2 has a loop limit.
_IS_OLD_MESA = ("<", 0, LOOP_LIMIT)


@hookimpl
def spvbuild_passes() -> list[Pass]:
    return [Pass("workarounds", work_around, stage="legalize")]


def work_around(unit: Unit) -> None:
    keeps_nan = Capability.SignedZeroInfNanPreserve in unit.module.capabilities
    for function in unit.module.bodies():
        for found in function.instructions():
            if zeros.rewrite(found, unit.edit, keeps_nan):
                unit.remark("an operand may be a constant 0, which Mesa gets wrong", at=found)
        for test in orders.at_risk(function):
            orders.rewrite(test, unit.edit)
            unit.remark("compared unsigned, as Mesa 22.3 may misorder it", at=test)
        for header in counters.at_risk(function):
            counters.rewrite(header, unit.edit)
            unit.remark("not to be unrolled, as Mesa may miscount its turns", at=header.end)
    _add_module_for_old_mesa(unit)
    _add_module_for_any_mesa(unit)


def _add_module_for_old_mesa(unit: Unit) -> None:
    """For the rewrites that would slow other drivers."""
    accesses = indices.at_risk(unit.module)
    loops = [header for function in unit.module.bodies() for header in results.at_risk(function)]
    if accesses:
        unit.remark("Mesa 22.3 may take a stale index, so it gets its own module", accesses[0][0])
    if loops:
        unit.remark("Mesa 22.3 may lose a loop's result, so it gets its own module", loops[0].end)
    if accesses or loops:
        alternative, _ = unit.add_alternative(_IS_OLD_MESA)
        for function in alternative.module.bodies():
            results.rewrite(function, alternative.edit)
        indices.rewrite(alternative.module, alternative.edit)
        rounding.rewrite(alternative.module, alternative.edit)


def _add_module_for_any_mesa(unit: Unit) -> None:
    if roundings := rounding.at_risk(unit.module):
        unit.remark("Mesa may misround this, so it gets its own module", roundings[0])
        alternative, _ = unit.add_alternative(IS_MESA)
        rounding.rewrite(alternative.module, alternative.edit)
