"""The reader of binary SPIR-V."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from typing import Any

from spvbuild.errors import InvalidModule
from spvbuild.ir.grammar import EXTENDED_NAMES, FORMS, ID_KINDS, operand_kinds
from spvbuild.ir.intrinsics import INTRINSIC_SET
from spvbuild.ir.model import Block, Function, Instruction, Module, SourceLocations
from spvbuild.ir.names import Op
from spvbuild.ir.sections import ModuleBuilder
from spvbuild.ir.types import NUMBERS

MAGIC = 0x07230203
MAX_BYTES = 64 << 20
_MAX_ID_BOUND = 4_194_303
"""The specification's own limit."""
_HEADER_WORDS = 5


def read(data: bytes, name: str = "module", places: SourceLocations | None = None) -> Module:
    """Parse a binary module of either byte order, and record each instruction's offset in `places`.

    An `InvalidModule` error starts with `name`.
    """
    order = {struct.pack(f"{order}I", MAGIC): order for order in "<>"}.get(data[:4])
    if order is None:
        raise InvalidModule(f"{name}: not SPIR-V: it does not start with the magic number")
    if len(data) > MAX_BYTES:
        raise InvalidModule(f"{name}: {len(data)} bytes is past the limit of {MAX_BYTES}")
    if len(data) % 4 or len(data) < 4 * _HEADER_WORDS:
        raise InvalidModule(f"{name}: the module is truncated, at {len(data)} bytes")
    if (bound := struct.unpack_from(f"{order}I", data, 12)[0]) > _MAX_ID_BOUND:
        raise InvalidModule(f"{name}: its id bound, {bound}, is past the limit of {_MAX_ID_BOUND}")
    words = struct.unpack(f"{order}{len(data) // 4}I", data)
    version = (words[1] >> 16, words[1] >> 8 & 0xFF)
    return decode(
        words[_HEADER_WORDS:],
        version,
        lambda position: f"{name}: at byte {4 * (_HEADER_WORDS + position)}",
        places,
    )


def decode(
    words: Sequence[int],
    version: tuple[int, int],
    place_of: Callable[[int], str],
    places: SourceLocations | None,
) -> Module:
    """Build a module from the words after the header. `place_of` locates a word, for errors."""
    decoder = _Decoder(words)
    try:
        module = decoder.module(version)
    except InvalidModule as error:
        raise InvalidModule(f"{place_of(decoder.position)}: {error}") from None
    if places is not None:
        places.update((each, place_of(position)) for position, each, _ in decoder.instructions)
    return module


class _Decoder:
    def __init__(self, words: Sequence[int]) -> None:
        self.words = words
        self.position = 0
        """The index of the word that is being read."""
        self.instructions: list[tuple[int, Instruction, Sequence[int]]] = []
        """Each instruction, with its position and the words of its operands."""
        self._results: dict[int, Instruction] = {}

    def module(self, version: tuple[int, int]) -> Module:
        if not (1, 0) <= version <= (1, 6):
            raise InvalidModule("SPIR-V {}.{} is not one of 1.0 to 1.6".format(*version))
        builder = ModuleBuilder(version)
        # Operands may refer forward, so every result must exist before any operand is read.
        self._split()
        for position, instruction, words in self.instructions:
            self.position, form = position, FORMS[instruction.op]
            try:
                if form.has_type:
                    instruction.type = self._results[self.words[position + 1]]
                if len(words) in form.id_counts:
                    instruction.operands = [self._results[word] for word in words]
                else:
                    self._read_operands(instruction, words)
            except KeyError as missing:
                raise InvalidModule(f"Op{form.name} uses the undefined id {missing}") from None
            builder.add(instruction)
        return builder.finish()

    def _split(self) -> None:
        words, found = self.words, self.instructions
        while (start := self.position) < len(words):
            op, end = words[start] & 0xFFFF, start + (words[start] >> 16)
            form = FORMS.get(op)
            if form is None:
                raise InvalidModule(f"unknown opcode {op}")
            first_operand = start + 1 + form.has_type + form.has_result
            if not first_operand <= end <= len(words):
                raise InvalidModule(f"Op{form.name} is truncated")
            instruction = (
                Block() if op == Op.Label else Function() if op == Op.Function else Instruction(op)
            )
            if form.has_result:
                result = words[first_operand - 1]
                if self._results.setdefault(result, instruction) is not instruction:
                    raise InvalidModule(f"id {result} is defined twice")
            found.append((start, instruction, words[first_operand:end]))
            self.position = end

    def _read_operands(self, instruction: Instruction, words: Sequence[int]) -> None:
        operands, at = instruction.operands, 0
        for kind, optional in operand_kinds(instruction.op, operands):
            if at == len(words):
                if optional:
                    break
                raise InvalidModule(f"Op{FORMS[instruction.op].name} lacks its {kind}")
            value: Any = words[at]
            size = 1
            if kind in ID_KINDS:
                value = self._results[value]
            elif kind == "LiteralString":
                value, size = _read_string(words[at:])
            elif kind == "LiteralContextDependentNumber":
                value, size = _read_number(words[at:], instruction.type)
            elif instruction.op == Op.Switch:
                value, size = _read_number(words[at : at + 2], operands[0].type)
            operands.append(value)
            at += size
        if at != len(words):
            raise InvalidModule(f"Op{FORMS[instruction.op].name} has unknown operands")
        if instruction.op == Op.ExtInstImport:
            _require_known_set(operands[0])


def _require_known_set(name: str) -> None:
    if name not in (*EXTENDED_NAMES, INTRINSIC_SET) and not name.startswith("NonSemantic."):
        raise InvalidModule(
            f"the instruction set {name!r} is not supported;"
            " compile for Vulkan, without that kind of debug information"
        )


def _read_string(words: Sequence[int]) -> tuple[str, int]:
    text, terminator, _ = struct.pack(f"<{len(words)}I", *words).partition(b"\0")
    if not terminator:
        raise InvalidModule("a string has no terminating null")
    return text.decode("utf-8", "surrogateescape"), len(text) // 4 + 1


def _read_number(words: Sequence[int], type: Instruction) -> tuple[int, int]:
    if type.op not in NUMBERS or not type.operands or not 0 < type.operands[0] <= 64:
        raise InvalidModule("a literal's type is not a number of up to 64 bits")
    width = type.operands[0]
    if width <= 32:
        return words[0] & ((1 << width) - 1), 1
    if len(words) < 2:
        raise InvalidModule("a 64-bit literal is truncated")
    return words[0] | words[1] << 32, 2
