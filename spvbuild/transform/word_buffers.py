"""Adds a storage buffer of 32-bit words to a module, for the loader to supply."""

from __future__ import annotations

from spvbuild.analysis import memory
from spvbuild.ir import Decoration, Editor, Instruction, Op, StorageClass
from spvbuild.ir.names import Scope
from spvbuild.ir.types import storage_of
from spvbuild.transform.memory_model import VULKAN_MODEL


def add_word_buffer(name: str, edit: Editor, is_read_only: bool = False) -> tuple[Instruction, int]:
    """The new variable, and its binding: the first that set 0 leaves free."""
    is_modern = edit.module.version >= (1, 3)
    storage = StorageClass.StorageBuffer if is_modern else StorageClass.Uniform
    words = edit.declare_new(Op.TypeRuntimeArray, None, edit.int_type())
    edit.decorate(words, Decoration.ArrayStride, 4)
    block = edit.declare(Op.TypeStruct, None, words)
    edit.decorate(block, Decoration.Block if is_modern else Decoration.BufferBlock)
    edit.decorate(block, Decoration.Offset, 0, member=0)
    if is_read_only:
        edit.decorate(block, Decoration.NonWritable, member=0)
    taken = set(map(memory.binding_of, edit.module.variables()))
    binding = next(free for free in range(len(taken) + 1) if (0, free) not in taken)
    variable = edit.global_variable(storage, block, name)
    edit.decorate(variable, Decoration.DescriptorSet, 0)
    edit.decorate(variable, Decoration.Binding, binding)
    return variable, binding


def word_pointer(
    buffer: Instruction, index: Instruction, before: Instruction, edit: Editor
) -> Instruction:
    """A pointer to one word of such a buffer."""
    edit.use_in_entry_point(buffer, before.block.function)
    type = edit.pointer_type(storage_of(buffer), edit.int_type())
    return edit.insert(before, Op.AccessChain, type, buffer, edit.constant(index.type, 0), index)


def atomic_scope(edit: Editor) -> Instruction:
    """The scope for an atomic operation on a buffer."""
    is_vulkan_model = edit.module.memory_model[0].operands[1] == VULKAN_MODEL
    return edit.constant(edit.int_type(), Scope.QueueFamily if is_vulkan_model else Scope.Device)
