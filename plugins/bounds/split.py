"""Lets a module run a grid in pieces, for when it has more workgroups than a device takes at once.

Vulkan tells each piece only about itself, so three built-ins get a hidden word added to them. The
words are zero in a launch that is not split.
"""

from __future__ import annotations

from typing import NamedTuple

from spvbuild.analysis import memory
from spvbuild.analysis.launch.inputs import IS_SPLIT
from spvbuild.artifact.conditions import PART_KINDS, Value
from spvbuild.ir import BuiltIn, Editor, ExecutionModel, Function, Instruction, Module, Op
from spvbuild.ir.model import ACCESS_CHAINS
from spvbuild.ir.types import bits_of
from spvbuild.plugin import Unit
from spvbuild.transform.push_constants import PushConstantWords
from spvbuild_plugins.bounds.hidden import Hidden

_BUILT_INS = (BuiltIn.GlobalInvocationId, BuiltIn.WorkgroupId, BuiltIn.NumWorkgroups)
_ADDED = dict(zip(_BUILT_INS, PART_KINDS, strict=True))


class _Read(NamedTuple):
    value: Instruction
    words: list[tuple[str, int]]
    """One for a single lane, and otherwise all three."""
    lane: Instruction | None = None
    """Where only the device knows it."""


def allow_split(unit: Unit, hidden: Hidden) -> None:
    if (reads := _reads_in(unit.module)) is None:
        return
    words = sorted({word for read in reads for word in read.words})
    values = [Value(kind, (axis,), f"{kind}.{'xyz'[axis]}") for kind, axis in words]
    pushed = unit.push(*values) if words else None
    if words and not pushed:  # The record costs each launch a little, so only split ones get it.
        unit, copies = unit.add_alternative(IS_SPLIT)
        unit.is_special = True
        hidden, reads = hidden.for_copy(unit, copies), _reads_in(unit.module) or []
    place: PushConstantWords | int = pushed or hidden.add_words(values)
    loaded: dict[tuple[Function, tuple[str, int]], Instruction] = {}
    for read in reads:
        function = read.value.block.function
        for word in read.words:
            if (function, word) not in loaded:
                loaded[function, word] = hidden.load(function, words.index(word), place)
        _add(read, [loaded[function, word] for word in read.words], unit.edit)
    unit.launch = unit.launch._replace(can_split=True)


def _reads_in(module: Module) -> list[_Read] | None:
    """None if a built-in is used in a way that cannot be followed."""
    points = [p for p in module.entry_points if p.operands[0] == ExecutionModel.GLCompute]
    kernels = {point.operands[1] for point in points}
    helpers = {function for point in points for function in memory.functions_of(point)} - kernels
    reads = []
    for built_in, word in _ADDED.items():
        words = [(word, axis) for axis in range(3)]
        for variable in memory.built_ins(module, built_in):
            for user, pointer in memory.final_uses(variable):
                if user.op == Op.EntryPoint or user.block.function not in kernels | helpers:
                    continue
                is_plain = user.op == Op.Load and memory.root_of(pointer) is variable
                if not is_plain or user.block.function in helpers:
                    return None
                reads += _lanes(user, words)
    return reads


def _lanes(load: Instruction, words: list[tuple[str, int]]) -> list[_Read]:
    """Lane by lane where it can be, so that the axes which a kernel uses can still be told."""
    if load.type.op == Op.TypeVector:
        if all(user.op == Op.CompositeExtract for user in load.users):
            return [_Read(user, [words[user.operands[1]]]) for user in load.users]
        return [_Read(load, words)]
    pointer = load.operands[0]
    while pointer.op not in ACCESS_CHAINS or not pointer.operands[1:]:
        pointer = pointer.operands[0]
    lane = bits_of(index := pointer.operands[1])
    return [_Read(load, words, index) if lane is None or lane > 2 else _Read(load, [words[lane]])]


def _add(read: _Read, words: list[Instruction], edit: Editor) -> None:
    value, after, (added, *_) = read.value, read.value.next, words
    users, u32 = list(value.users), edit.int_type()
    if words[1:]:
        added = edit.insert(after, Op.CompositeConstruct, edit.vector_type(u32, 3), *words)
    if read.lane:
        added = edit.insert(after, Op.VectorExtractDynamic, u32, added, read.lane)
    whole = edit.insert(after, Op.IAdd, value.type, value, added)
    edit.set_name(whole, value.name)
    edit.set_name(value, None)
    for user in users:
        edit.substitute(user, value, whole)
