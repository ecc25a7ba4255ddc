"""Writes a function from top to bottom, with a phi for each value that is used after its `if`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from spvbuild.ir import Block, Editor, Function, Instruction, Op

_DONT_FLATTEN = 2


class _Join(NamedTuple):
    before: Block
    inside: Block
    after: Block


class Code:
    def __init__(self, function: Function, edit: Editor) -> None:
        self.edit, self._function = edit, function
        for block in list(function.blocks):
            edit.erase(block)
        self.block = edit.add_block(function)
        self._holding: list[Instruction] = []
        self._joins: dict[Block, _Join] = {}
        """For each block of an `if` that has ended, the innermost."""
        self._open: list[Block] = []
        self._phis: dict[Instruction, Instruction] = {}

    def new_block(self) -> Block:
        self._open.append(block := self.edit.add_block(self._function))
        return block

    def add(self, op: int, type: Instruction | None, *operands: Any) -> Instruction:
        return self.edit.append(self.block, op, type, *map(self.visible, operands))

    def add_in(self, block: Block, op: int, type: Instruction, *operands: Any) -> Instruction:
        """At the end of a block that may have been finished since."""
        before = block if block is self.block else block.end
        return self.edit.insert(before, op, type, *operands)

    def go_on(self, op: int, *operands: Any, at: Block) -> None:
        self.add(op, None, *operands)
        self.block = at

    def visible(self, value: Any) -> Any:
        """Where its `if` was not taken, it is zero."""
        while type(value) is Instruction and (join := self._joins.get(value.block)):
            if value not in self._phis:
                ways = (value, join.inside, self.edit.zero(value.type), join.before)
                self._phis[value] = self.edit.insert(join.after.next, Op.Phi, value.type, *ways)
            value = self._phis[value]
        return value

    @contextmanager
    def only_if(self, condition: Instruction, is_dear: bool = False) -> Iterator[None]:
        """`is_dear` asks the driver not to run the body regardless, and select its results."""
        if condition in self._holding:
            yield
            return
        before, after = self.block, self.new_block()
        depth, inside = len(self._open), self.new_block()
        self.add(Op.SelectionMerge, None, after, _DONT_FLATTEN * is_dear)
        self.go_on(Op.BranchConditional, condition, inside, after, at=inside)
        self._holding.append(condition)
        yield
        self._holding.pop()
        self._joins.update(dict.fromkeys(self._open[depth:], _Join(before, self.block, after)))
        del self._open[depth:]
        self.go_on(Op.Branch, after, at=after)

    def select(self, condition: Instruction, a: Instruction, b: Instruction) -> Instruction:
        """For any type: before SPIR-V 1.4, `OpSelect` takes a scalar condition only for scalars."""
        a, b, before = self.visible(a), self.visible(b), self.block
        inside, after = self.new_block(), self.new_block()
        self.add(Op.SelectionMerge, None, after, 0)
        self.go_on(Op.BranchConditional, condition, inside, after, at=inside)
        self.go_on(Op.Branch, after, at=after)
        return self.add(Op.Phi, a.type, a, inside, b, before)
