"""The ranges that Vulkan guarantees for built-ins and array lengths."""

from __future__ import annotations

import math

from spvbuild.analysis.memory import functions_of
from spvbuild.analysis.ranges.intervals import Interval
from spvbuild.analysis.ranges.terms import Origin
from spvbuild.analysis.reflection import workgroup_size
from spvbuild.ir import BuiltIn, Decoration, ExecutionModel, Function, Instruction, Module
from spvbuild.ir.types import pointee_of

_MAX_U32 = 0xFFFFFFFF
_MAX_SUBGROUP_SIZE = 128
_ALWAYS = {
    BuiltIn.NumWorkgroups: Interval(1, _MAX_U32),
    BuiltIn.SubgroupSize: Interval(1, _MAX_SUBGROUP_SIZE),
    BuiltIn.SubgroupLocalInvocationId: Interval(0, _MAX_SUBGROUP_SIZE - 1),
}


def guaranteed_interval(origin: Origin, function: Function, module: Module) -> Interval | None:
    """The interval of an input of `function` on every device, or None if there is none."""
    variable, path, is_length = origin
    if is_length:
        return Interval(0, _MAX_U32 // _array_stride(variable, path[0])) if len(path) == 1 else None
    (built_in,) = variable.decoration(Decoration.BuiltIn) or (None,)
    if built_in in _ALWAYS:
        return _ALWAYS[built_in]
    if built_in is None or not (sizes := _largest_workgroup(function, module)):
        return None
    if built_in == BuiltIn.LocalInvocationId and path[0] < 3:
        return Interval(0, sizes[path[0]] - 1)
    if built_in in (BuiltIn.LocalInvocationIndex, BuiltIn.SubgroupId):
        return Interval(0, math.prod(sizes) - 1)
    return Interval(1, math.prod(sizes)) if built_in == BuiltIn.NumSubgroups else None


def _array_stride(variable: Instruction, member: int) -> int:
    array: Instruction = pointee_of(variable).operands[member]
    return max((array.decoration(Decoration.ArrayStride) or (1,))[0], 1)


def _largest_workgroup(function: Function, module: Module) -> list[int] | None:
    entry_points = module.entry_points
    if len(entry_points) > 1:
        entry_points = [e for e in entry_points if function in functions_of(e)]
    sizes = [workgroup_size(module, entry_point) for entry_point in entry_points]
    if any(e.operands[0] != ExecutionModel.GLCompute for e in entry_points) or not all(
        isinstance(size, int) and size for each in sizes for size in each
    ):
        return None
    return [max(axis) for axis in zip(*sizes, strict=True)]
