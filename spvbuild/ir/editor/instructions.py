"""Makes, changes and erases instructions, and keeps every instruction's users right."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from spvbuild.ir.model import (
    OUTSIDE,
    TERMINATORS,
    Annotation,
    Block,
    Function,
    Instruction,
    Line,
    Module,
    link,
    unlink,
)


class InstructionEditor:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.changes = 0
        """Grows with every edit, so a pass can tell whether a step did anything."""
        self.pinned: set[Instruction] = set()
        """The accesses that dead code elimination keeps, because they are yet to be checked."""
        self._reshaped: dict[Function, None] = {}

    def insert(
        self, before: Instruction, op: int, type: Instruction | None, *operands: Any
    ) -> Instruction:
        """A new instruction, on the source line of the one that it precedes."""
        instruction = self._create(op, type, operands)
        instruction.line = before.line
        link(instruction, before)
        return instruction

    def append(
        self, block: Block, op: int, type: Instruction | None, *operands: Any
    ) -> Instruction:
        """A new instruction at the very end of a block that has no terminator yet."""
        return self.insert(block, op, type, *operands)

    def copy(self, original: Instruction, before: Instruction) -> Instruction:
        copy = self.insert(before, original.op, original.type, *original.operands)
        copy.line = original.line
        self.copy_attributes(original, copy)
        return copy

    def rewrite(
        self, instruction: Instruction, op: int, *operands: Any, type: Instruction | None = None
    ) -> None:
        """Give `instruction` another opcode and operands. Its users, line and name stay."""
        if op in TERMINATORS:
            self._reshaped[instruction.block.function] = None
        instruction.op = op
        instruction.type = type or instruction.type
        self.set_operands(instruction, operands)

    def set_operands(self, instruction: Instruction, operands: Iterable[Any]) -> None:
        for operand in instruction.operands:
            if isinstance(operand, Instruction):
                operand.users.pop(instruction, None)
        instruction.operands = list(operands)
        for operand in instruction.operands:
            if isinstance(operand, Instruction):
                operand.users[instruction] = None
        self.changes += 1

    def substitute(self, user: Instruction, old: Instruction, new: Instruction) -> None:
        """Make one instruction use `new` wherever it used `old`."""
        user.operands = [new if operand is old else operand for operand in user.operands]
        old.users.pop(user, None)
        new.users[user] = None
        self.changes += 1

    def replace(self, old: Instruction, new: Instruction) -> None:
        """Make every user of `old` use `new`, and erase `old`. A local value inherits its name."""
        for user in list(old.users):
            self.substitute(user, old, new)
        if new.name is None and new.block is not OUTSIDE and not isinstance(new, Block):
            new.name = old.name
        self.erase(old)

    def move(self, instruction: Instruction, before: Instruction) -> None:
        unlink(instruction)
        link(instruction, before)
        self.changes += 1

    def erase(self, instruction: Instruction) -> None:
        """Remove an instruction, or a block or function with all that is in it."""
        module = self.module
        if isinstance(instruction, Function):
            for block in list(instruction.blocks):
                self.erase(block)
            module.functions.remove(instruction)
        elif isinstance(instruction, Block):
            for inner in instruction.instructions():
                self.erase(inner)
            del instruction.function.blocks[instruction]
            self._reshaped[instruction.function] = None
        elif instruction.block is not OUTSIDE:
            unlink(instruction)
        elif instruction in module.globals:
            del module.globals[instruction]
        else:
            sections = (module.debug, module.imports, module.entry_points, module.execution_modes)
            next(section for section in sections if instruction in section).remove(instruction)
        self.set_operands(instruction, ())
        instruction.erased = True

    def decorate(
        self, target: Instruction, kind: int, *operands: Any, member: int | None = None
    ) -> None:
        """Set a decoration, in place of any other of its kind."""
        self.undecorate(target, kind, member)
        target.decorations += (Annotation(kind, operands, member),)
        self.changes += 1

    def undecorate(self, target: Instruction, kind: int, member: int | None = None) -> None:
        kept = tuple(d for d in target.decorations if (d.kind, d.member) != (kind, member))
        self.changes += len(kept) != len(target.decorations)
        target.decorations = kept

    def copy_attributes(self, source: Instruction, target: Instruction) -> None:
        target.name, target.member_names = source.name, source.member_names
        target.decorations = source.decorations

    def set_name(self, target: Instruction, name: str | None) -> None:
        target.name = name

    def set_line(self, target: Instruction, line: Line | None) -> None:
        target.line = line

    def _create(self, op: int, type: Instruction | None, operands: Iterable[Any]) -> Instruction:
        instruction = Instruction(op, type, operands)
        for operand in instruction.operands:
            if isinstance(operand, Instruction):
                operand.users[instruction] = None
        self.changes += 1
        return instruction
