"""What a module takes from the loader besides its parameters: pushed words, and a fault record."""

from __future__ import annotations

from typing import Any, NamedTuple

from spvbuild.analysis import memory
from spvbuild.analysis.launch.inputs import length_value
from spvbuild.analysis.layouts import NoLayout, record_of
from spvbuild.artifact.conditions import Value
from spvbuild.artifact.function import PUSH_BYTES
from spvbuild.artifact.layout import Scalar, is_specialized, padded_size
from spvbuild.ir import Decoration, Function, Instruction, Op, StorageClass
from spvbuild.ir.model import ACCESS_CHAINS
from spvbuild.ir.names import Scope
from spvbuild.ir.types import pointee_of, storage_of
from spvbuild.plugin import Unit

_VULKAN_MEMORY_MODEL = 3


class Pushed(NamedTuple):
    """Words that were added to the push constants."""

    block: Instruction
    first_member: int
    offset: int


class Hidden:
    def __init__(self, unit: Unit, record: Instruction | None = None) -> None:
        self._unit, self._edit, self._record = unit, unit.edit, record

    def for_copy(self, unit: Unit, copies: dict[Any, Any]) -> Hidden:
        return Hidden(unit, copies.get(self._record))

    def record(self, user: Instruction) -> Instruction:
        """The buffer of words, on the first binding that set 0 leaves free."""
        edit, module = self._edit, self._unit.module
        if self._record is None or self._record.erased:
            is_modern = module.version >= (1, 3)
            storage = StorageClass.StorageBuffer if is_modern else StorageClass.Uniform
            words = edit.declare_new(Op.TypeRuntimeArray, None, edit.int_type())
            edit.decorate(words, Decoration.ArrayStride, 4)
            block = edit.declare(Op.TypeStruct, None, words)
            edit.decorate(block, Decoration.Block if is_modern else Decoration.BufferBlock)
            edit.decorate(block, Decoration.Offset, 0, member=0)
            taken = set(map(memory.binding_of, module.variables()))
            binding = next(free for free in range(len(taken) + 1) if (0, free) not in taken)
            self._record = edit.global_variable(storage, block, "spvbuild_record")
            edit.decorate(self._record, Decoration.DescriptorSet, 0)
            edit.decorate(self._record, Decoration.Binding, binding)
            self._unit.checks = self._unit.checks._replace(record=(0, binding))
        edit.use_in_entry_point(self._record, user.block.function)
        return self._record

    def word(self, before: Instruction, index: Instruction) -> Instruction:
        """A pointer to one word of the record."""
        edit, record = self._edit, self.record(before)
        type = edit.pointer_type(storage_of(record), edit.int_type())
        return edit.insert(
            before, Op.AccessChain, type, record, edit.constant(index.type, 0), index
        )

    def scope(self) -> Instruction:
        """For an atomic operation on the record."""
        is_vulkan_model = self._unit.module.memory_model[0].operands[1] == _VULKAN_MEMORY_MODEL
        scope = Scope.QueueFamily if is_vulkan_model else Scope.Device
        return self._edit.constant(self._edit.int_type(), scope)

    def pass_lengths(self, kernels: list[Function]) -> None:
        """Read each buffer's length as data: drivers round it, and none can make it zero."""
        edit = self._edit
        asked = {
            instruction: value
            for function in kernels
            for instruction in function.instructions()
            if instruction.op == Op.ArrayLength and (value := length_value(*instruction.operands))
        }
        lengths: list[Value] = list(dict.fromkeys(asked.values()))
        if not lengths:
            return
        pushed = self.push(len(lengths))
        loaded: dict[tuple[Function, Value], Instruction] = {}
        for instruction, value in asked.items():
            key = (instruction.block.function, value)
            if key not in loaded:
                loaded[key] = self.load(key[0], lengths.index(value), pushed or 1)
            length = loaded[key]
            if instruction.type is not length.type:
                length = edit.insert(instruction, Op.UConvert, instruction.type, length)
            edit.replace(instruction, length)
        offset = pushed.offset if pushed else None
        self._unit.checks = self._unit.checks._replace(
            lengths=tuple(lengths), lengths_offset=offset
        )

    def load(self, function: Function, number: int, place: Pushed | int) -> Instruction:
        """One of the words that were pushed, or that start at that word of the record."""
        edit, u32 = self._edit, self._edit.int_type()
        before = function.start  # Some drivers would load it at every turn of a loop.
        if isinstance(place, int):
            pointer = self.word(before, edit.constant(u32, place + number))
        else:
            block, first, _ = place
            edit.use_in_entry_point(block, before.block.function)
            type = edit.pointer_type(StorageClass.PushConstant, u32)
            pointer = edit.insert(
                before, Op.AccessChain, type, block, edit.constant(u32, first + number)
            )
        return edit.insert(before, Op.Load, u32, pointer)

    def push(self, count: int) -> Pushed | None:
        """None if there is no room."""
        edit, module = self._edit, self._unit.module
        blocks = [v for v in module.variables() if storage_of(v) == StorageClass.PushConstant]
        users = [user for block in blocks for user in block.users if user.op != Op.EntryPoint]
        only_members = all(user.op in ACCESS_CHAINS and user.operands[1:] for user in users)
        if blocks[1:] or module.entry_points[1:] or not only_members:
            return None
        old = pointee_of(blocks[0]) if blocks else Instruction(Op.TypeStruct)
        try:
            layout = record_of(old)
        except NoLayout:
            return None
        last = max(layout.members, key=lambda member: member.offset, default=None)
        alignment = 4 if last is None or isinstance(last.layout, Scalar) else 16
        offset = -(-padded_size(layout) // alignment) * alignment
        if offset + 4 * count > PUSH_BYTES or is_specialized(layout):
            return None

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
        return Pushed(block, first, offset)
