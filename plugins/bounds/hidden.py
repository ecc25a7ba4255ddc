"""What a module takes from the loader besides its parameters: pushed words, and a fault record."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from spvbuild.analysis import memory
from spvbuild.analysis.launch.inputs import length_value
from spvbuild.artifact.conditions import Expression, Value
from spvbuild.artifact.launch import NO_FAULT, ImplicitBuffer, Site
from spvbuild.ir import Decoration, Function, Instruction, Op, StorageClass
from spvbuild.ir.names import Scope
from spvbuild.ir.types import storage_of
from spvbuild.plugin import Unit
from spvbuild.transform.memory_model import VULKAN_MODEL
from spvbuild.transform.pushed import Pushed

_LOOP_WAS_CUT = (
    "the driver silently ends all loops after 65,535 iterations in an invocation. Give each"
    " invocation less to do, or use a newer Mesa or a GPU's own driver"
)


class Hidden:
    """Adds implicit arguments to one module, and describes them in its unit's `launch`.

    The record's first word is cleared if a loop was cut. Any lengths follow, then the sites.
    """

    def __init__(self, unit: Unit) -> None:
        self._unit, self._edit = unit, unit.edit
        self._record: Instruction | None = None
        self._buffer = ImplicitBuffer(0, 0, (NO_FAULT,), ((0, _LOOP_WAS_CUT),))

    def for_copy(self, unit: Unit, copies: dict[Any, Any]) -> Hidden:
        copy = Hidden(unit)
        copy._record, copy._buffer = copies.get(self._record), self._buffer
        return copy

    def add_words(self, values: Sequence[Expression]) -> int:
        """Puts the values at the end of the record, and gives the position of the first."""
        first = len(self._buffer.words)
        self._describe(words=(*self._buffer.words, *values))
        return first

    def add_sites(self, sites: Sequence[Site]) -> int:
        first = self.add_words([NO_FAULT] * 2 * len(sites))
        self._describe(sites=tuple(sites), first_site=first)
        return first

    def _describe(self, **changes: Any) -> None:
        launch, old = self._unit.launch, self._buffer
        self._buffer = old._replace(**changes)
        if self._record is not None:
            others = (buffer for buffer in launch.buffers if buffer is not old)
            self._unit.launch = launch._replace(buffers=(*others, self._buffer))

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
            self._describe(binding=binding)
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
        is_vulkan_model = self._unit.module.memory_model[0].operands[1] == VULKAN_MODEL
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
        place = self._unit.push(*lengths) or self.add_words(lengths)
        loaded: dict[tuple[Function, Value], Instruction] = {}
        for instruction, value in asked.items():
            key = (instruction.block.function, value)
            if key not in loaded:
                loaded[key] = self.load(key[0], lengths.index(value), place)
            length = loaded[key]
            if instruction.type is not length.type:
                length = edit.insert(instruction, Op.UConvert, instruction.type, length)
            edit.replace(instruction, length)

    def load(self, function: Function, number: int, place: Pushed | int) -> Instruction:
        """One of the words that were pushed, or that start at that word of the record."""
        edit, u32 = self._edit, self._edit.int_type()
        before = function.start  # Some drivers would load it at every turn of a loop.
        if not isinstance(place, int):
            return place.load(number, before, edit)
        pointer = self.word(before, edit.constant(u32, place + number))
        return edit.insert(before, Op.Load, u32, pointer)
