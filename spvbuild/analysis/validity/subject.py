"""A module under validation, with what several rules ask about it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from spvbuild.ir import Instruction, Module, Op, grammar
from spvbuild.ir.grammar import ENUM_VALUES, enum_name
from spvbuild.ir.type_rules import TYPES
from spvbuild.ir.types import NARROW_ARITHMETIC, NUMBERS

Faults = Iterator[tuple[Instruction, str]]
"""Each instruction that breaks a rule, and words that can follow its name.

Only the first is ever taken, so a rule may rely on all those before it.
"""
Kind = int | tuple[int, int]
"""A type's opcode; for a number, that and its width."""


class Needs(NamedTuple):
    """What the grammar asks of a module that uses an opcode or an enumerant."""

    capabilities: list[str] = []  # noqa: RUF012
    """Any one of them. For a capability, those that it implies."""
    first_version: str = "1.0"
    extensions: list[str] = []  # noqa: RUF012
    """Any one of them will do in place of the version."""
    last_version: str = "9.9"


@cache
def _all_needs() -> dict[tuple[str, int], Needs]:
    rows = json.loads(Path(grammar.__file__).with_name("requirements.json").read_bytes())["needs"]
    return {(kind, value): Needs(*rest) for kind, value, *rest in rows}


def needs_of(kind: str, value: int) -> Needs:
    return _all_needs().get((kind, value), Needs())


def named(numbers: type, names: str) -> set[int]:
    """The numbers that a class from `ir.names` has for these names."""
    return {getattr(numbers, name) for name in names.split()}


class Subject:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.body = [i for function in module.functions for i in function.instructions()]
        self.capabilities = _with_implied(module.capabilities)
        self.types = [found for found in module.globals if found.op in TYPES]
        self.variables = [i for i in (*module.globals, *self.body) if i.op == Op.Variable]
        self._kinds: dict[Instruction, frozenset[Kind]] = {}
        for type in self.types:
            own: Kind = (type.op, type.operands[0]) if type.op in NUMBERS else type.op
            is_plain = type.op not in (Op.TypePointer, Op.TypeImage)
            parts = type.references() if is_plain else []
            if type.op == Op.TypeFloat and type.operands[1:]:  # Not IEEE's: its extension's affair.
                own = type.op
            self._kinds[type] = frozenset([own]).union(*map(self.kinds_in, parts))
        self.stored_only: set[Kind] = {
            kind for kind, needed in NARROW_ARITHMETIC.items() if needed not in self.capabilities
        }
        """The narrow numbers that it can do no arithmetic on."""

    def kinds_in(self, type: Instruction) -> frozenset[Kind]:
        """Of a type and all its parts. What a pointer points to is no part of it."""
        return self._kinds.get(type, frozenset())

    def has(self, capabilities: str) -> bool:
        """Whether it declares any of these."""
        return any(ENUM_VALUES["Capability"][n] in self.capabilities for n in capabilities.split())

    def require(self, user: Instruction, capabilities: str) -> Faults:
        if not self.has(capabilities):
            yield user, f"needs the capability {' or '.join(capabilities.split())}"


def _with_implied(capabilities: list[int]) -> set[int]:
    found = list(set(capabilities))
    for capability in found:
        implied = needs_of("Capability", capability).capabilities
        found += {ENUM_VALUES["Capability"][name] for name in implied}.difference(found)
    return set(found)


def storage_name(storage: int) -> str:
    return enum_name("StorageClass", storage)
