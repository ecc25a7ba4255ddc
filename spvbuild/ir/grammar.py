"""Which operands each instruction takes, from Khronos's grammar."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from spvbuild.errors import InvalidModule

ID_KINDS = frozenset({"IdRef", "IdScope", "IdMemorySemantics"})


class Signature(NamedTuple):
    """The operands and result of an opcode. A kind may end in `?` (optional) or `*` (repeated)."""

    name: str
    category: str
    has_type: bool
    has_result: bool
    operands: tuple[str, ...]
    id_counts: range
    """The possible numbers of operands, if all operands are ids; otherwise empty."""


@cache
def _operands(text: str) -> tuple[bool, bool, tuple[str, ...], range]:
    """The last fields of a `Signature`, which many opcodes share."""
    kinds = text.split()
    operands = tuple([kind for kind in kinds if not kind.startswith("IdResult")])
    id_counts = range(0)
    if ID_KINDS.issuperset([kind.rstrip("?*") for kind in operands]):
        limit = 0xFFFF if operands and operands[-1].endswith("*") else len(operands)
        id_counts = range(sum(map(ID_KINDS.__contains__, operands)), limit + 1)
    return "IdResultType" in kinds, "IdResult" in kinds, operands, id_counts


_tables = json.loads(Path(__file__).with_name("grammar.json").read_bytes())
_PAIRS: dict[str, list[str]] = dict(_tables["pairs"])
_PARAMETERS: dict[str, dict[int, list[str]]] = defaultdict(dict)

MASKS = frozenset(_tables["masks"])
FORMS = {
    code: Signature(names[0], category, *_operands(kinds))
    for code, names, category, kinds in _tables["instructions"]
}
OPCODES: dict[str, int] = {n: code for code, names, *_ in _tables["instructions"] for n in names}
ENUM_NAMES: dict[str, dict[int, str]] = defaultdict(dict)
ENUM_VALUES: dict[str, dict[str, int]] = defaultdict(dict)
EXTENDED_NAMES: dict[str, dict[int, str]] = defaultdict(dict)
EXTENDED_VALUES: dict[str, dict[str, int]] = defaultdict(dict)

for _kind, _value, _names, _parameters in _tables["enumerants"]:
    ENUM_NAMES[_kind][_value] = _names[0]
    ENUM_VALUES[_kind].update(dict.fromkeys(_names, _value))
    if _parameters:
        _PARAMETERS[_kind][_value] = _parameters.split()
for _set, _value, _name in _tables["extended"]:
    EXTENDED_NAMES[_set][_value] = _name
    EXTENDED_VALUES[_set][_name] = _value


def opcodes_in(*categories: str) -> frozenset[int]:
    """The opcodes in these classes of the grammar, such as `"Arithmetic"`."""
    return frozenset(code for code, form in FORMS.items() if form.category in categories)


def enum_name(kind: str, value: int) -> str:
    """The name of an enumerant of a kind such as `"Capability"`, or its number if it is unknown."""
    return ENUM_NAMES[kind].get(value, str(value))


def set_bits(mask: int) -> list[int]:
    """The single-bit values that make up a mask, lowest first."""
    return [1 << bit for bit in range(mask.bit_length()) if mask >> bit & 1]


def parameters_of(kind: str, value: int) -> Sequence[str]:
    """The kinds of the extra operands that follow an enumerant or a mask."""
    if kind == "LiteralSpecConstantOpInteger":
        if value not in FORMS:
            raise InvalidModule(f"unknown opcode {value}")
        return FORMS[value].operands
    table = _PARAMETERS.get(kind)
    if table is None:
        return ()
    if kind in MASKS:
        return [parameter for bit in set_bits(value) for parameter in table.get(bit, ())]
    return table.get(value, ())


def operand_kinds(op: int, operands: Sequence[Any]) -> Iterator[tuple[str, bool]]:
    """Yield the kind of each operand, and whether the instruction may end before it.

    Later kinds depend on earlier values, so a parser appends to `operands` between steps.
    """
    pending = list(reversed(FORMS[op].operands))
    position = 0
    while pending:
        kind = pending.pop()
        optional = kind[-1] in "?*"
        if optional:
            if kind[-1] == "*":
                pending.append(kind)
            kind = kind[:-1]
        if kind in _PAIRS:
            kind, second = _PAIRS[kind]
            pending.append(second)
        yield kind, optional
        pending.extend(reversed(parameters_of(kind, operands[position])))
        position += 1
