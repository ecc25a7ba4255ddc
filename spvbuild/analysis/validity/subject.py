"""A module under validation, with what several rules ask about it."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from spvbuild.ir import Instruction, Module, Op, grammar
from spvbuild.ir.grammar import ENUM_VALUES, FORMS, operand_kinds
from spvbuild.ir.type_rules import TYPES

Faults = Iterator[tuple[Instruction, str]]
"""Each instruction that breaks a rule, and words that can follow its name.

Only the first is ever taken, so a rule may rely on all those before it.
"""
Kind = tuple[int, int]
"""A type's opcode, and then a number's width, a pointer's storage class, or 0."""
_WITH_MASKS_OR_SCOPES = {
    op
    for op, form in FORMS.items()
    if any(kind.startswith(("IdScope", "MemoryAccess", "ImageOperands")) for kind in form.operands)
}


class Needs(NamedTuple):
    """What the grammar asks of a module that uses an opcode or an enumerant."""

    capabilities: Sequence[str] = ()
    """Any one of them. For a capability, those that it implies."""
    first_version: str = "1.0"
    extensions: Sequence[str] = ()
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


def is_core(op: int) -> bool:
    """Later opcodes are extensions', which make their own rules."""
    return op <= Op.PtrDiff


def operands_of_kind(instruction: Instruction, wanted: str) -> Iterator[int]:
    """Their positions. It is for scopes, semantics, and the masks of memory and image accesses."""
    op, operands = instruction.op, instruction.operands
    if op in _WITH_MASKS_OR_SCOPES:
        kinds = zip(operands, operand_kinds(op, operands), strict=False)
        yield from (at for at, (_, (kind, _)) in enumerate(kinds) if kind == wanted)


class Subject:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.capabilities = _with_implied(module.capabilities)
        self.body = [i for function in module.functions for i in function.instructions()]
        self.core_instructions = [i for i in (*module.globals, *self.body) if is_core(i.op)]
        self.types = [found for found in module.globals if found.op in TYPES]
        self.variables = [i for i in self.core_instructions if i.op == Op.Variable]
        self._kinds: dict[Instruction, frozenset[Kind]] = {}
        for type in self.types:
            parts = type.references() if type.op not in (Op.TypePointer, Op.TypeImage) else []
            self._kinds[type] = frozenset([_kind_of(type)]).union(*map(self.kinds_in, parts))

    def kinds_in(self, type: Instruction) -> frozenset[Kind]:
        """Of a type and all its parts. What a pointer points to is no part of it."""
        return self._kinds.get(type, frozenset())

    def holds(self, type: Instruction, *ops: int) -> bool:
        """Whether it, or any part of it, is one of these types."""
        return any(op in ops for op, _ in self.kinds_in(type))

    def has(self, capabilities: str) -> bool:
        """Whether it declares any of these."""
        return any(ENUM_VALUES["Capability"][n] in self.capabilities for n in capabilities.split())

    def require(self, user: Instruction, capabilities: str) -> Faults:
        """Any one of them, if there are any."""
        if capabilities and not self.has(capabilities):
            yield user, f"needs the capability {' or '.join(capabilities.split())}"


def _kind_of(type: Instruction) -> Kind:
    is_ieee = type.op == Op.TypeFloat and len(type.operands) == 1
    return type.op, type.operands[0] if is_ieee or type.op in (Op.TypeInt, Op.TypePointer) else 0


def _with_implied(capabilities: list[int]) -> set[int]:
    found = list(set(capabilities))
    for capability in found:
        implied = needs_of("Capability", capability).capabilities
        found += {ENUM_VALUES["Capability"][name] for name in implied}.difference(found)
    return set(found)
