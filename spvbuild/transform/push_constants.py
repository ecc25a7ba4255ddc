"""Adds members to a module's push constants."""

from __future__ import annotations

from typing import NamedTuple

from spvbuild.analysis.layouts import LayoutError, struct_layout
from spvbuild.artifact.function import PUSH_BYTES
from spvbuild.artifact.layout import Scalar, is_specialized, padded_size
from spvbuild.ir import Decoration, Editor, Instruction, Module, Op, StorageClass
from spvbuild.ir.model import ACCESS_CHAINS
from spvbuild.ir.types import pointee_of, storage_of, width_of


class PushConstantWords(NamedTuple):
    """Members that were added to the push constants."""

    block: Instruction
    first_member: int
    offset: int

    def load(self, number: int, before: Instruction, edit: Editor) -> Instruction:
        """Insert a load of the added member with that number."""
        edit.use_in_entry_point(self.block, before.block.function)
        type = pointee_of(self.block).operands[self.first_member + number]
        member = edit.constant(edit.int_type(), self.first_member + number)
        to_type = edit.pointer_type(storage_of(self.block), type)
        pointer = edit.insert(before, Op.AccessChain, to_type, self.block, member)
        return edit.insert(before, Op.Load, type, pointer)


def free_push_offset(count: int, module: Module) -> int | None:
    """Return the offset at which that many more words would go, or None if they do not fit."""
    blocks = push_blocks(module)
    users = [user for block in blocks for user in block.users if user.op != Op.EntryPoint]
    only_members = all(user.op in ACCESS_CHAINS and user.operands[1:] for user in users)
    if blocks[1:] or module.entry_points[1:] or not only_members:
        return None
    try:
        layout = struct_layout(_struct(blocks))
    except LayoutError:
        return None
    last = max(layout.members, key=lambda member: member.offset, default=None)
    alignment = 4 if last is None or isinstance(last.layout, Scalar) else 16
    offset = -(-padded_size(layout) // alignment) * alignment
    return None if offset + 4 * count > PUSH_BYTES or is_specialized(layout) else offset


def push_words(count: int, edit: Editor) -> PushConstantWords | None:
    """Append 32-bit words to the push constants. Return None if they do not fit."""
    if (offset := free_push_offset(count, edit.module)) is None:
        return None
    return add_members(push_blocks(edit.module), [edit.int_type()] * count, offset, edit)


def add_members(
    blocks: list[Instruction], types: list[Instruction], offset: int, edit: Editor
) -> PushConstantWords:
    """Add scalars at `offset` to the block in `blocks`, or to new push constants if it is empty."""
    old = _struct(blocks)
    struct = edit.declare(Op.TypeStruct, None, *old.operands, *types)
    edit.copy_attributes(old, struct)
    edit.decorate(struct, Decoration.Block)
    for at, type in enumerate(types):
        place = offset + at * width_of(type) // 8
        edit.decorate(struct, Decoration.Offset, place, member=len(old.operands) + at)
    storage = storage_of(blocks[0]) if blocks else StorageClass.PushConstant
    block = edit.global_variable(storage, struct, None)
    for replaced in blocks:
        edit.copy_attributes(replaced, block)
        edit.replace(replaced, block)
    return PushConstantWords(block, len(old.operands), offset)


def push_blocks(module: Module) -> list[Instruction]:
    """List the module's push constant variables."""
    return [v for v in module.variables() if storage_of(v) == StorageClass.PushConstant]


def _struct(blocks: list[Instruction]) -> Instruction:
    return pointee_of(blocks[0]) if blocks else Instruction(Op.TypeStruct)
