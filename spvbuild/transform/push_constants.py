"""Adds words to a module's push constants, for the loader to fill."""

from __future__ import annotations

from typing import NamedTuple

from spvbuild.analysis.layouts import NoLayout, record_of
from spvbuild.artifact.function import PUSH_BYTES
from spvbuild.artifact.layout import Scalar, is_specialized, padded_size
from spvbuild.ir import Decoration, Editor, Instruction, Module, Op, StorageClass
from spvbuild.ir.model import ACCESS_CHAINS
from spvbuild.ir.types import pointee_of, storage_of


class PushConstantWords(NamedTuple):
    """Words that were added to the push constants."""

    block: Instruction
    first_member: int
    offset: int

    def load(self, number: int, before: Instruction, edit: Editor) -> Instruction:
        u32 = edit.int_type()
        edit.use_in_entry_point(self.block, before.block.function)
        type = edit.pointer_type(StorageClass.PushConstant, u32)
        member = edit.constant(u32, self.first_member + number)
        pointer = edit.insert(before, Op.AccessChain, type, self.block, member)
        return edit.insert(before, Op.Load, u32, pointer)


def room_for(count: int, module: Module) -> int | None:
    """The offset at which that many more words would go; None if there is no room."""
    blocks = _blocks(module)
    users = [user for block in blocks for user in block.users if user.op != Op.EntryPoint]
    only_members = all(user.op in ACCESS_CHAINS and user.operands[1:] for user in users)
    if blocks[1:] or module.entry_points[1:] or not only_members:
        return None
    try:
        layout = record_of(_struct(blocks))
    except NoLayout:
        return None
    last = max(layout.members, key=lambda member: member.offset, default=None)
    alignment = 4 if last is None or isinstance(last.layout, Scalar) else 16
    offset = -(-padded_size(layout) // alignment) * alignment
    return None if offset + 4 * count > PUSH_BYTES or is_specialized(layout) else offset


def push_words(count: int, edit: Editor) -> PushConstantWords | None:
    """None if there is no room."""
    if (offset := room_for(count, edit.module)) is None:
        return None
    old = _struct(blocks := _blocks(edit.module))
    first = len(old.operands)
    struct = edit.declare(Op.TypeStruct, None, *old.operands, *[edit.int_type()] * count)
    edit.copy_attributes(old, struct)
    edit.decorate(struct, Decoration.Block)
    for at in range(count):
        edit.decorate(struct, Decoration.Offset, offset + 4 * at, member=first + at)
    block = edit.global_variable(StorageClass.PushConstant, struct, None)
    for replaced in blocks:
        edit.copy_attributes(replaced, block)
        edit.replace(replaced, block)
    return PushConstantWords(block, first, offset)


def _blocks(module: Module) -> list[Instruction]:
    return [v for v in module.variables() if storage_of(v) == StorageClass.PushConstant]


def _struct(blocks: list[Instruction]) -> Instruction:
    return pointee_of(blocks[0]) if blocks else Instruction(Op.TypeStruct)
