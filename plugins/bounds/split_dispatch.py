"""Supports split dispatch, for a grid with more workgroups than a device takes at once.

Vulkan's built-ins describe only the current dispatch, so three of them get an offset from an
implicit argument. The offsets are zero in a launch that is not split.
"""

from __future__ import annotations

from typing import NamedTuple

from spvbuild.analysis import memory
from spvbuild.analysis.launch.inputs import IS_SPLIT
from spvbuild.artifact.conditions import SPLIT_KINDS, Value
from spvbuild.ir import BuiltIn, Editor, ExecutionModel, Function, Instruction, Module, Op
from spvbuild.ir.model import ACCESS_CHAINS
from spvbuild.ir.types import bits_of
from spvbuild.plugin import Unit
from spvbuild.transform.push_constants import PushConstantWords
from spvbuild_plugins.bounds.implicit_arguments import ImplicitArguments

_BUILT_INS = (BuiltIn.GlobalInvocationId, BuiltIn.WorkgroupId, BuiltIn.NumWorkgroups)


class _Read(NamedTuple):
    value: Instruction
    offsets: list[Value]
    """One offset for a read of one axis, and otherwise all three."""
    dynamic_index: Instruction | None = None
    """The axis, if it is chosen at run time."""


def allow_split_dispatch(unit: Unit, implicit: ImplicitArguments) -> None:
    """Adds the offsets to every read of those built-ins, and marks the module as splittable."""
    if (reads := _reads_in(unit.module)) is None:
        return
    offsets = sorted({offset for read in reads for offset in read.offsets})
    pushed = unit.push(*offsets) if offsets else None
    if offsets and not pushed:  # A buffer slows every launch, so only split launches get one.
        unit, copies = unit.add_alternative(IS_SPLIT)
        unit.is_special = True
        implicit, reads = implicit.for_copy(unit, copies), _reads_in(unit.module) or []
    place: PushConstantWords | int = pushed or implicit.add_words(offsets)
    loaded: dict[tuple[Function, Value], Instruction] = {}
    for read in reads:
        function = read.value.block.function
        for offset in read.offsets:
            if (function, offset) not in loaded:
                loaded[function, offset] = implicit.load(function, offsets.index(offset), place)
        _add_offsets(read, [loaded[function, offset] for offset in read.offsets], unit.edit)
    unit.launch = unit.launch._replace(can_split=True)


def _reads_in(module: Module) -> list[_Read] | None:
    """The reads of the built-ins, or None if one is used in a way that cannot be rewritten."""
    points = [p for p in module.entry_points if p.operands[0] == ExecutionModel.GLCompute]
    kernels = {point.operands[1] for point in points}
    helpers = {function for point in points for function in memory.functions_of(point)} - kernels
    reads = []
    for built_in, kind in zip(_BUILT_INS, SPLIT_KINDS, strict=True):
        offsets = [Value(kind, (axis,), f"{kind}.{name}") for axis, name in enumerate("xyz")]
        for variable in memory.built_ins(module, built_in):
            for user, pointer in memory.final_uses(variable):
                if user.op == Op.EntryPoint or user.block.function not in kernels | helpers:
                    continue
                is_plain = user.op == Op.Load and memory.root_of(pointer) is variable
                if not is_plain or user.block.function in helpers:
                    return None
                reads += _reads_of(user, offsets)
    return reads


def _reads_of(load: Instruction, offsets: list[Value]) -> list[_Read]:
    """One read for each axis where possible, so that later passes still see which are used."""
    if load.type.op == Op.TypeVector:
        if all(user.op == Op.CompositeExtract for user in load.users):
            return [_Read(user, [offsets[user.operands[1]]]) for user in load.users]
        return [_Read(load, offsets)]
    pointer = load.operands[0]
    while pointer.op not in ACCESS_CHAINS or not pointer.operands[1:]:
        pointer = pointer.operands[0]
    axis = bits_of(index := pointer.operands[1])
    if axis is None or axis > 2:
        return [_Read(load, offsets, index)]
    return [_Read(load, [offsets[axis]])]


def _add_offsets(read: _Read, offsets: list[Instruction], edit: Editor) -> None:
    value, after, (added, *_) = read.value, read.value.next, offsets
    users, u32 = list(value.users), edit.int_type()
    if offsets[1:]:
        added = edit.insert(after, Op.CompositeConstruct, edit.vector_type(u32, 3), *offsets)
    if read.dynamic_index:
        added = edit.insert(after, Op.VectorExtractDynamic, u32, added, read.dynamic_index)
    whole = edit.insert(after, Op.IAdd, value.type, value, added)
    edit.set_name(whole, value.name)
    edit.set_name(value, None)
    for user in users:
        edit.substitute(user, value, whole)
