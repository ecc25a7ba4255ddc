"""What a module takes from the loader besides its parameters: pushed words, and a fault record."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from spvbuild.analysis.launch.inputs import length_value
from spvbuild.artifact.conditions import Expression, Value
from spvbuild.artifact.launch import NO_FAULT, ImplicitBuffer, Site
from spvbuild.ir import Function, Instruction, Op
from spvbuild.plugin import Unit
from spvbuild.transform.push_constants import PushConstantWords
from spvbuild.transform.word_buffers import add_word_buffer, word_pointer


class Hidden:
    """Adds implicit arguments to one module, and describes them in its unit's `launch`.

    The record has any lengths that are not pushed, and then the sites.
    """

    def __init__(self, unit: Unit) -> None:
        self._unit, self._edit = unit, unit.edit
        self._record: Instruction | None = None
        self._buffer = ImplicitBuffer(0, 0, ())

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

    def word(self, before: Instruction, index: Instruction) -> Instruction:
        """A pointer to one word of the record."""
        if self._record is None:
            self._record, binding = add_word_buffer("spvbuild_record", self._edit)
            self._describe(binding=binding)
        return word_pointer(self._record, index, before, self._edit)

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

    def load(self, function: Function, number: int, place: PushConstantWords | int) -> Instruction:
        """One of the words that were pushed, or that start at that word of the record."""
        edit, u32 = self._edit, self._edit.int_type()
        before = function.start  # Some drivers would load it at every turn of a loop.
        if not isinstance(place, int):
            return place.load(number, before, edit)
        pointer = self.word(before, edit.constant(u32, place + number))
        return edit.insert(before, Op.Load, u32, pointer)
