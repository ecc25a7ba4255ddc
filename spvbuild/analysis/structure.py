"""The nesting of a function's selections and loops."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from spvbuild.ir import Block, Function, Op


@dataclass(eq=False)
class Construct:
    """A structured control-flow construct: a selection, a loop, or a loop's continue construct."""

    kind: Literal["if", "switch", "loop", "continue"]
    header: Block
    merge: Block
    """The block at which the construct ends. For a continue construct, the loop's header."""
    parent: Construct | None

    def with_parents(self) -> Iterator[Construct]:
        """The construct itself, and then each one around it."""
        construct: Construct | None = self
        while construct is not None:
            yield construct
            construct = construct.parent


class Structure:
    """A snapshot of a function's constructs. A header is outside the construct that it opens."""

    def __init__(self, function: Function) -> None:
        self.construct_of: dict[Block, Construct | None] = {function.entry: None}
        """The innermost construct around each block."""
        self.opened_by: dict[Block, Construct] = {}
        """The construct that each header opens."""
        pending = [function.entry]

        def place(block: Block, construct: Construct | None) -> None:
            if block not in self.construct_of:
                self.construct_of[block] = construct
                pending.append(block)

        while pending:
            block = pending.pop()
            inside = self.construct_of[block]
            if merge := block.merge:
                # Exits are placed first, so that branches to them do not draw them inside.
                place(merge.operands[0], inside)
                inside = Construct(_kind(block), block, merge.operands[0], inside)
                self.opened_by[block] = inside
                if merge.op == Op.LoopMerge:
                    place(merge.operands[1], Construct("continue", block, block, inside))
            for successor in block.successors():
                place(successor, inside)

    def innermost(self, block: Block, *kinds: str) -> Construct | None:
        """The nearest construct of these kinds around `block`."""
        around = self.construct_of.get(block)
        return next((c for c in around.with_parents() if c.kind in kinds), None) if around else None


def _kind(header: Block) -> Literal["if", "switch", "loop"]:
    if header.is_loop_header:
        return "loop"
    return "switch" if header.terminator.op == Op.Switch else "if"
