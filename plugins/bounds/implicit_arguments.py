"""The arguments that the loader adds to a module's own: push constants and the error buffer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from spvbuild.analysis.launch.inputs import length_value
from spvbuild.artifact.conditions import Expression, Value
from spvbuild.artifact.launch import NO_FAULT, ImplicitBuffer, Site
from spvbuild.ir import Function, Instruction, Op
from spvbuild.plugin import Unit
from spvbuild.transform.push_constants import PushConstantWords
from spvbuild.transform.storage_buffers import add_word_buffer, element_pointer


class ImplicitArguments:
    """Adds implicit arguments to one module, and describes them in its unit's `launch`.

    The error buffer holds any lengths that do not fit in push constants, and then the sites.
    """

    def __init__(self, unit: Unit) -> None:
        self._unit, self._edit = unit, unit.edit
        self._variable: Instruction | None = None
        self._buffer = ImplicitBuffer(0, 0, ())

    def for_copy(self, unit: Unit, copies: dict[Any, Any]) -> ImplicitArguments:
        """The same arguments in an alternative, given the result of `Unit.add_alternative`."""
        copy = ImplicitArguments(unit)
        copy._variable, copy._buffer = copies.get(self._variable), self._buffer
        return copy

    def add_words(self, values: Sequence[Expression]) -> int:
        """Appends values to the error buffer, and returns the position of the first."""
        first = len(self._buffer.words)
        self._describe(words=(*self._buffer.words, *values))
        return first

    def add_sites(self, sites: Sequence[Site]) -> int:
        """Reserves two words of the error buffer for each site. Returns the first position."""
        first = self.add_words([NO_FAULT] * 2 * len(sites))
        self._describe(sites=tuple(sites), first_site=first)
        return first

    def _describe(self, **changes: Any) -> None:
        launch, old = self._unit.launch, self._buffer
        self._buffer = old._replace(**changes)
        if self._variable is not None:
            others = (buffer for buffer in launch.buffers if buffer is not old)
            self._unit.launch = launch._replace(buffers=(*others, self._buffer))

    def word(self, before: Instruction, index: Instruction) -> Instruction:
        """A pointer to one word of the error buffer, which is declared on first use."""
        if self._variable is None:
            self._variable, binding = add_word_buffer("spvbuild_record", self._edit)
            self._describe(binding=binding)
        return element_pointer(self._variable, index, before, self._edit)

    def pass_lengths(self, kernels: list[Function]) -> None:
        """Replaces `OpArrayLength` with arguments, as drivers round lengths and allow no zero."""
        edit = self._edit
        queries = {
            instruction: value
            for function in kernels
            for instruction in function.instructions()
            if instruction.op == Op.ArrayLength and (value := length_value(*instruction.operands))
        }
        lengths: list[Value] = list(dict.fromkeys(queries.values()))
        if not lengths:
            return
        place = self._unit.push(*lengths) or self.add_words(lengths)
        loaded: dict[tuple[Function, Value], Instruction] = {}
        for instruction, value in queries.items():
            key = (instruction.block.function, value)
            if key not in loaded:
                loaded[key] = self.load(key[0], lengths.index(value), place)
            length = loaded[key]
            if instruction.type is not length.type:
                length = edit.insert(instruction, Op.UConvert, instruction.type, length)
            edit.replace(instruction, length)

    def load(self, function: Function, number: int, place: PushConstantWords | int) -> Instruction:
        """Loads word `number` of some push constants, or from a position in the error buffer."""
        edit, u32 = self._edit, self._edit.int_type()
        before = function.start  # Some drivers would load it at every loop iteration.
        if not isinstance(place, int):
            return place.load(number, before, edit)
        pointer = self.word(before, edit.constant(u32, place + number))
        return edit.insert(before, Op.Load, u32, pointer)
