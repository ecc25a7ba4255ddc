"""Adds and splits blocks, and puts them back in order."""

from __future__ import annotations

from spvbuild.ir.cfg import structured_order
from spvbuild.ir.editor.instructions import InstructionEditor
from spvbuild.ir.model import (
    Block,
    Function,
    Instruction,
    incoming,
)
from spvbuild.ir.names import Op


class BlockEditor(InstructionEditor):
    def add_block(self, function: Function) -> Block:
        """An empty block. `settle` will find it its place."""
        block = Block()
        block.function = function
        function.blocks[block] = self._reshaped[function] = None
        self.changes += 1
        return block

    def split_block(self, first: Instruction) -> tuple[Block, Block]:
        """Move `first` and all after it to a new block: (the part before, the new block).

        The part before is left with no terminator.
        """
        if first.block.is_loop_header:
            first = self._empty_loop_header(first)
        head = first.block
        tail = self.add_block(head.function)
        while first is not head:
            following = first.next
            self.move(first, before=tail)
            first = following
        self._rename_predecessor(head, tail)
        return head, tail

    def insert_branch(
        self,
        first: Instruction,
        condition: Instruction,
        when: bool = True,
        last: Instruction | None = None,
    ) -> Instruction:
        """An `if` before `first`: empty, or around all from `first` to `last`.

        Gives the branch that ends its body.
        """
        before, after = self.split_block(last.next if last else first)
        if last:
            before, inside = self.split_block(first)
        else:
            inside = self.add_block(before.function)
        self.append(before, Op.SelectionMerge, None, after, 0)
        self.append(
            before, Op.BranchConditional, None, condition, *(inside, after)[:: 1 if when else -1]
        )
        return self.append(inside, Op.Branch, None, after)

    def _rename_predecessor(self, old: Block, new: Block) -> None:
        """Tell the phis that `new` now ends with the branch that `old` had."""
        for user in list(old.users):
            if user.op == Op.Phi:
                self.substitute(user, old, new)

    def set_incoming(self, phi: Instruction, predecessor: Block, value: Instruction | None) -> None:
        """Set what a phi takes from a predecessor; None when it is no longer one."""
        pairs = [pair for pair in incoming(phi) if pair[1] is not predecessor]
        if value is not None:
            pairs.append((value, predecessor))
        self.set_operands(phi, [operand for pair in pairs for operand in pair])

    def settle(self) -> None:
        """Restore the rules of placement that edits may break. It runs after every pass."""
        for function in self._reshaped:
            if not function.erased:
                function.blocks = dict.fromkeys([*structured_order(function), *function.blocks])
                self._keep_sampled_images_local(function)
        self._reshaped.clear()

    def _empty_loop_header(self, first: Instruction) -> Instruction:
        """Leave a loop's header only its phis and merge, which must stay where back edges go.

        Returns what now stands in the place of `first`.
        """
        header, merge = first.block, first.block.end
        body = self.add_block(header.function)
        for instruction in header.instructions():
            if instruction.op != Op.Phi and instruction is not merge:
                self.move(instruction, before=body)
        self._rename_predecessor(header, body)
        if merge.operands[1] is header:
            self.substitute(merge, header, body)
        self.append(header, Op.Branch, None, body)
        return body.terminator if first is merge else first

    def _keep_sampled_images_local(self, function: Function) -> None:
        for image in function.instructions():
            if image.op == Op.SampledImage:
                for user in [user for user in image.users if user.block is not image.block]:
                    self.substitute(user, image, self.copy(image, before=user))
