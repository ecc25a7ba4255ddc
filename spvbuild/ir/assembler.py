"""The assembler, which parses SPIR-V text as spirv-dis writes it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from spvbuild.errors import InvalidModule, suggestion
from spvbuild.ir import grammar
from spvbuild.ir.literals import parse_integer, parse_number
from spvbuild.ir.model import NO_TYPE, Instruction, Module, SourceLocations
from spvbuild.ir.reader import MAX_BYTES, decode
from spvbuild.ir.writer import first_word, literal_type, number_words, string_words

_STRING = re.compile(r'"[^"\\]*(?:\\[\s\S][^"\\]*)*"')
# A string with no end is a token too, or the search for its end would start again at each quote.
_TOKEN = re.compile(rf'\n|;.*|{_STRING.pattern}?|=|[^\s;"=]+')
_OPCODE = re.compile(r"Op[A-Z]")
_VERSION = re.compile(r"^[ \t]*; Version: (\d)\.(\d)", re.MULTILINE)


def assemble(
    text: str,
    name: str = "module",
    version: tuple[int, int] = (1, 3),
    places: SourceLocations | None = None,
) -> Module:
    """Parse SPIR-V text into a module, and record each instruction's line in `places`.

    A `; Version:` comment overrides `version`. An `InvalidModule` error starts with `name:line`.
    """
    if len(text) > MAX_BYTES:
        raise InvalidModule(f"{name}: {len(text)} characters is past the limit of {MAX_BYTES}")
    if stated := _VERSION.search(text):
        version = (int(stated[1]), int(stated[2]))
    statements = list(_statements(text))
    encoder = _Encoder([tokens[0] for _, tokens in statements if tokens[1:2] == ["="]])
    line_at = {}
    for line, tokens in statements:
        line_at[len(encoder.words)] = line
        try:
            encoder.encode(tokens)
        except InvalidModule as error:
            raise InvalidModule(f"{name}:{line}: {error}") from None
    return decode(encoder.words, version, lambda at: f"{name}:{line_at.get(at, 1)}", places)


def _statements(text: str) -> Iterator[tuple[int, list[str]]]:
    """Each instruction's line and tokens. Line ends do not separate instructions."""
    tokens, lines, line = [], [], 1
    for token in _TOKEN.findall(text):
        if token[0] not in "\n;":
            tokens.append(token)
            lines.append(line)
        line += token.count("\n")
    start = 0
    for at in range(1, len(tokens) + 1):
        if (
            at == len(tokens)
            or tokens[at + 1 : at + 2] == ["="]
            or (_OPCODE.match(tokens[at]) and tokens[at - 1] != "=")
        ):
            yield lines[start], tokens[start:at]
            start = at


class _Encoder:
    def __init__(self, results: list[str]) -> None:
        self.words: list[int] = []
        self._ids = {result: number for number, result in enumerate(results, 1)}
        self._seen: dict[str, Instruction] = {}  # Enough of each to size the literals that follow.

    def encode(self, tokens: list[str]) -> None:
        result = None
        if tokens[1:2] == ["="] and len(tokens) > 2:
            result, tokens = tokens[0], tokens[2:]
        opname, *rest = tokens
        instruction = Instruction(_named("instruction", opname.removeprefix("Op"), grammar.OPCODES))
        form = grammar.FORMS[instruction.op]
        if form.has_result != (result is not None):
            raise InvalidModule(f"{opname} {'needs a' if form.has_result else 'has no'} result")
        words = []
        if form.has_type:
            if not rest:
                raise InvalidModule(f"{opname} lacks its type")
            words.append(self._id(rest[0]))
            instruction.type = self._seen.get(rest.pop(0), NO_TYPE)
        if result is not None:
            if result in self._seen:
                raise InvalidModule(f"{result} is defined twice")
            words.append(self._id(result))
        words += self._operands(instruction, rest)
        if result is not None:
            self._seen[result] = instruction
        self.words += [first_word(instruction.op, len(words) + 1), *words]

    def _operands(self, instruction: Instruction, tokens: list[str]) -> list[int]:
        operands, opname = instruction.operands, grammar.FORMS[instruction.op].name
        words: list[int] = []
        for kind, optional in grammar.operand_kinds(instruction.op, operands):
            if len(operands) == len(tokens):
                if optional:
                    break
                raise InvalidModule(f"Op{opname} lacks its {kind}")
            value, encoded = self._operand(instruction, kind, tokens[len(operands)])
            operands.append(value)
            words += encoded
        if len(operands) < len(tokens):
            raise InvalidModule(f"unexpected {tokens[len(operands)][:40]!r} after Op{opname}")
        return words

    def _operand(self, into: Instruction, kind: str, token: str) -> tuple[Any, Sequence[int]]:
        if kind in grammar.ID_KINDS:
            return self._seen.get(token, NO_TYPE), [self._id(token)]
        if kind == "LiteralString":
            if not _STRING.fullmatch(token):
                raise InvalidModule(f"expected a string in quotes, not {token[:40]!r}")
            text = re.sub(r"\\([\s\S])", r"\1", token[1:-1])
            return text, string_words(text)
        if type := literal_type(into, kind):
            bits = parse_number(token, type)
            return bits, number_words(bits, type)
        if kind == "LiteralSpecConstantOpInteger":
            value = _named("instruction", token, grammar.OPCODES)
        elif kind == "LiteralExtInstInteger":
            set_name = "".join(map(str, into.operands[0].operands))
            value = _named("instruction", token, grammar.EXTENDED_VALUES.get(set_name, {}))
        elif kind in grammar.ENUM_VALUES:
            value = 0
            for part in token.split("|") if kind in grammar.MASKS else [token]:
                value |= _named(kind, part, grammar.ENUM_VALUES[kind])
        else:
            value = parse_integer(token)
        return value, [value]

    def _id(self, token: str) -> int:
        if not token.startswith("%"):
            raise InvalidModule(f"expected an id such as %name, not {token!r}")
        if token not in self._ids:
            raise InvalidModule(f"{token} is not defined")
        return self._ids[token]


def _named(kind: str, token: str, known: dict[str, int]) -> int:
    if token in known:
        return known[token]
    if token.isdecimal() and known is not grammar.OPCODES:
        return parse_integer(token)
    raise InvalidModule(f"unknown {kind} {token!r}{suggestion(token, known)}")
