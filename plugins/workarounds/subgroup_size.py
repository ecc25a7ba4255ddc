"""Intel's drivers report 32 lanes, and may run 8 or 16 where a pipeline cannot ask for full ones.

`SubgroupSize` still reads 32 there, but `NumSubgroups` is true, and the real size follows from it.
The pass is for Python kernels, on any device where their pipeline does not get full subgroups.
"""

from __future__ import annotations

import math

from spvbuild.analysis import memory
from spvbuild.analysis.reflection import workgroup_size
from spvbuild.ir import BuiltIn, Editor, Instruction, Op
from spvbuild.ir.operations import HIGHEST_BIT, UMAX, UMIN
from spvbuild.unit import Unit
from spvbuild_plugins.workarounds.built_ins import load_built_in


def run(unit: Unit) -> None:
    module = unit.module
    sizes = workgroup_size(module, module.entry_points[0])
    invocations = math.prod(size for size in sizes if isinstance(size, int))
    for variable in memory.built_ins(module, BuiltIn.SubgroupSize) if invocations > 1 else ():
        for load in [user for user in variable.users if user.op == Op.Load]:
            unit.edit.replace(load, _real_size(load, invocations, unit.edit))


def _real_size(load: Instruction, invocations: int, edit: Editor) -> Instruction:
    """The power of two that cuts the workgroup into that many subgroups, if there is one."""

    def new(operation: int, *operands: Instruction | int) -> Instruction:
        values = (edit.constant(load.type, o) if isinstance(o, int) else o for o in operands)
        type = edit.bool_type() if operation == Op.IEqual else load.type
        return edit.operation(load, operation, type, *values)

    reported = edit.copy(load, before=load)
    before_last = new(Op.ISub, load_built_in(BuiltIn.NumSubgroups, 1, load, edit), 1)
    widest = new(Op.UDiv, invocations - 1, new(UMAX, before_last, 1))
    size = new(Op.ShiftLeftLogical, 1, new(HIGHEST_BIT, widest))
    fits = new(Op.IEqual, new(Op.UDiv, invocations - 1, size), before_last)
    return new(Op.Select, fits, new(UMIN, size, reported), reported)
