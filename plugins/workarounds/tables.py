"""Moves long constant tables into a buffer, on every driver.

Mesa's CPU driver compiles a table in a time that is quadratic in its length, and a GPU's driver
may copy it into each invocation's scratch memory.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from spvbuild import transform
from spvbuild.analysis import memory
from spvbuild.artifact.launch import ImplicitBuffer
from spvbuild.ir import Editor, Instruction, Op, StorageClass
from spvbuild.ir.types import (
    CONSTANTS,
    SCALARS,
    bits_of,
    length_of,
    part_of,
    pointee_of,
    storage_of,
    width_of,
)
from spvbuild.transform.word_buffers import add_word_buffer, word_pointer
from spvbuild.unit import Unit
from spvbuild_plugins.workarounds import MAX_INLINE_WORDS


def run(unit: Unit) -> None:
    module, edit, layout = unit.module, unit.edit, _Layout()
    private = [each for each in module.variables() if storage_of(each) == StorageClass.Private]
    local = [each for function in module.bodies() for each in function.variables()]
    tables = {v: table for v in (*private, *local) if (table := _table_in(v, layout))}
    if not tables:
        return
    buffer, binding = add_word_buffer("spvbuild_tables", edit, is_read_only=True)
    words: list[int] = []
    starts = {}
    for table in dict.fromkeys(tables.values()):
        starts[table] = len(words)
        words += layout.words(table)
    for variable, table in tables.items():
        for user, pointer in list(memory.final_uses(variable)):
            if user.op == Op.Load:
                reader = _Reader(buffer, user, layout, edit)
                edit.replace(user, reader.read(user.type, reader.address(pointer), starts[table]))
    for function in module.bodies():
        transform.remove_dead_code(function, edit)
    transform.remove_dead_globals(edit)
    constant = ImplicitBuffer(0, binding, tuple(words), is_constant=True)
    unit.launch = unit.launch._replace(buffers=(*unit.launch.buffers, constant))


class _Layout:
    """Packs a table with no padding. Each scalar takes one word, or two if it has 64 bits."""

    def __init__(self) -> None:
        self.size = cache(self._size)

    def _size(self, type: Instruction) -> int:
        """In words; 0 for a type that cannot be packed."""
        if type.op in SCALARS:
            return 1 + (width_of(type) == 64)
        if type.op == Op.TypeStruct:
            sizes = list(map(self.size, type.operands))
            return sum(sizes) * all(sizes)
        return (length := length_of(type) or 0) and length * self.size(part_of(type, 0))

    def offset(self, type: Instruction, index: int) -> int:
        if type.op == Op.TypeStruct:
            return sum(map(self.size, type.operands[:index]))
        return index * self.size(part_of(type, 0))

    def words(self, constant: Instruction) -> Iterator[int]:
        if constant.op == Op.ConstantComposite:
            for part in constant.operands:
                yield from self.words(part)
        else:
            bits = bits_of(constant) or 0
            yield from (bits >> 32 * at & 0xFFFFFFFF for at in range(self.size(constant.type)))


def _table_in(variable: Instruction, layout: _Layout) -> Instruction | None:
    """The long constant that the variable holds whenever it is defined, if there is one."""
    if layout.size(pointee_of(variable)) <= MAX_INLINE_WORDS:
        return None
    stored = set(variable.operands[1:])
    for user, pointer in memory.final_uses(variable):
        if user.op == Op.Store and user.operands[0] is variable:
            stored.add(user.operands[1])
        elif user.op != Op.EntryPoint and not (
            user.op == Op.Load
            and memory.path_of(pointer)[0] is variable
            and layout.size(user.type) <= MAX_INLINE_WORDS
        ):
            return None
    table = stored.pop() if len(stored) == 1 else None
    return table if table and _is_constant(table) else None


def _is_constant(value: Instruction) -> bool:
    if value.op == Op.ConstantComposite:
        return all(map(_is_constant, dict.fromkeys(value.operands)))
    return value.op in CONSTANTS


class _Reader:
    """Writes the code that takes one load's place."""

    def __init__(
        self, buffer: Instruction, load: Instruction, layout: _Layout, edit: Editor
    ) -> None:
        self._buffer, self._load, self._layout, self._edit = buffer, load, layout, edit
        self._u32 = edit.int_type()

    def address(self, pointer: Instruction) -> Instruction:
        """The position of the pointer's first word in its table."""
        variable, path = memory.path_of(pointer)
        type, address = pointee_of(variable), self._number(0)
        for index in path:
            if (known := bits_of(index)) is not None:
                offset = self._number(self._layout.offset(type, known))
            else:
                if width_of(index.type) != 32:
                    index = self._new(Op.UConvert, self._u32, index)
                stride = self._number(self._layout.offset(type, 1))
                offset = self._new(Op.IMul, self._u32, index, stride)
            type, address = (
                part_of(type, known or 0),
                self._new(Op.IAdd, self._u32, address, offset),
            )
        return address

    def read(self, type: Instruction, address: Instruction, offset: int) -> Instruction:
        if type.op not in SCALARS:
            parts = [
                self.read(part_of(type, at), address, offset + self._layout.offset(type, at))
                for at in range(length_of(type) or 0)
            ]
            return self._new(Op.CompositeConstruct, type, *parts)
        word, width = self._word(address, offset), width_of(type)
        if type.op == Op.TypeBool:
            return self._new(Op.INotEqual, type, word, self._number(0))
        if width == 64:
            halves = (word, self._word(address, offset + 1))
            word = self._new(Op.CompositeConstruct, self._edit.vector_type(self._u32, 2), *halves)
        elif width < 32:
            packed = self._new(Op.Bitcast, self._edit.vector_type(type, 32 // width), word)
            return self._new(Op.CompositeExtract, type, packed, 0)
        return word if type is self._u32 else self._new(Op.Bitcast, type, word)

    def _word(self, address: Instruction, offset: int) -> Instruction:
        position = self._new(Op.IAdd, self._u32, address, self._number(offset))
        pointer = word_pointer(self._buffer, position, self._load, self._edit)
        return self._new(Op.Load, self._u32, pointer)

    def _new(self, op: int, type: Instruction, *operands: object) -> Instruction:
        return self._edit.insert(self._load, op, type, *operands)

    def _number(self, value: int) -> Instruction:
        return self._edit.constant(self._u32, value)
