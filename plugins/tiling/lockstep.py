"""Writes a kernel for a tile of items, which take each step together.

A step is made once for each set of items that cannot differ in it. One that touches memory or may
trap runs only if one of those items reaches it. So every item does just what it did alone, in the
same order.
"""

from __future__ import annotations

from functools import partial, reduce
from typing import Any

from spvbuild.ir import Block, Instruction, Op
from spvbuild.ir.model import ACCESS_CHAINS
from spvbuild.ir.types import CONSTANTS, SCALARS, pointee_of
from spvbuild_plugins.tiling.code import Code
from spvbuild_plugins.tiling.items import Item, Items
from spvbuild_plugins.tiling.steps import Exit, Kernel, Loop, Run, Step, axes_of
from spvbuild_plugins.tiling.windows import Window, is_recomputed

_Way = tuple[Block, list[Instruction]]


class Lockstep:
    def __init__(
        self,
        kernel: Kernel,
        items: Items,
        windows: list[Window],
        code: Code,
        copies: dict[Any, Any],
    ) -> None:
        """`copies` are of the module's globals."""
        self._items, self._code, self._copies, self._lengths = items, code, copies, kernel.lengths
        self._sliding = {window.load: window for window in windows}
        self.made: dict[tuple[Instruction, Item], Instruction] = {}
        self._any: dict[tuple[Step, int, Item], Instruction] = {}
        self._bool = code.edit.bool_type()

    def write(self, loop: Loop, after: Block | None = None) -> list[_Way]:
        """Its body. Gives the ways out to `after`."""
        code, ways = self._code, []
        for part in loop.body:
            if isinstance(part, Run):
                self._run(part)
            elif isinstance(part, Exit):
                passed = zip(loop.results, part.values, strict=True)
                values = [self.value(v, i) for r, v in passed for i in self._items.along(r.axes)]
                ways.append((code.block, values))
                rest, leaves = code.new_block(), self.value(part.condition, Items.FIRST)
                code.go_on(Op.BranchConditional, leaves, after, rest, at=rest)
            else:
                with code.only_if(self._reached(part.mask, 0, Items.FIRST)):
                    self._loop(part)
        return ways

    def _run(self, run: Run) -> None:
        """What differs wherever its condition does stays under a branch. The rest comes first."""
        items, tested = self._items, axes_of(run.condition) & self._items.axes
        for window in (self._sliding[step] for step in run.steps if step in self._sliding):
            for item in self._row_ends(window, is_new=True):
                self.made[window.load, item] = self._load_ahead(window, item, {})
        steps = [s for s in run.steps if s.op not in ACCESS_CHAINS and s not in self._sliding]
        own = [s for s in steps if run.condition and s.axes & tested == tested]
        for step in (step for step in steps if step not in own):
            for item in items.along(step.axes):
                self._step(step, item, run.mask)
        is_dear = any(step.is_hard for step in own)
        for first in items.along(tested) if own else ():
            with self._code.only_if(self._reached(run.mask, tested, first), is_dear):
                for step in own:
                    for item in items.beside(first, tested, step.axes):
                        self._step(step, item, run.mask)

    def _step(self, step: Step, item: Item, mask: Step) -> None:
        if step.needs_mask:
            with self._code.only_if(self._reached(mask, step.axes, item)):
                self.made[step, item] = self._new(step, partial(self.value, item=item))
        else:
            self.made[step, item] = self._new(step, partial(self.value, item=item))

    def _new(self, step: Instruction, value_of: Any) -> Instruction:
        code, operands = self._code, [value_of(operand) for operand in step.operands]
        if step.op == Op.Select and operands[0].type.op in SCALARS and step.type.op not in SCALARS:
            return code.select(*operands)
        made = code.add(step.op, self._copies.get(step.type), *operands)
        made.line, made.decorations = step.line, step.decorations
        return made

    def value(self, value: Any, item: Item) -> Any:
        edit = self._code.edit
        if not isinstance(value, Step):
            return self._copies.get(value, value)
        if value.op in ACCESS_CHAINS:  # No phi may take a pointer, so each access makes its own.
            return self._new(value, partial(self.value, item=item))
        if value.op in CONSTANTS:
            return edit.declare(value.op, self._copies[value.type], *value.operands)
        key = (value, self._items.first_of(item, value.axes))
        if value.op == Op.Variable and key not in self.made:
            type = self._copies[pointee_of(value)]
            start = self._copies[value.operands[0]] if value.operands else edit.zero(type)
            self.made[key] = edit.local_variable(self._code.block.function, type, start)
        return self._code.visible(self.made[key])

    def pure(self, value: Instruction) -> Any:
        """A constant, or a load that needs no mask, ahead of its place."""
        first = partial(self.value, item=Items.FIRST)
        return self._new(value, first) if value.op == Op.Load else first(value)

    def _reached(self, mask: Step, axes: int, item: Item) -> Instruction:
        """Whether the mask holds for any item that stands with `item` along those axes.

        It is worked out beside the mask, which is often before the loop that asks.
        """
        items = self._items
        key = (mask, axes := axes & items.axes, item := items.first_of(item, axes))
        if axes == items.axes:
            return self.made[mask, item]
        if key not in self._any:
            wider = axes | (others := items.axes & ~axes) & -others
            parts = [self._reached(mask, wider, each) for each in items.beside(item, axes, wider)]
            either = partial(self._code.add_in, parts[0].block, Op.LogicalOr, self._bool)
            self._any[key] = reduce(either, parts)
        return self._any[key]

    def _loop(self, loop: Loop) -> None:
        code, items, edit = self._code, self._items, self._code.edit
        carried = [(phi, item) for phi in loop.carried for item in items.along(phi.axes)]
        firsts = [self.value(phi.operands[0], item) for phi, item in carried]
        followers = [(phi.operands[1], item) for phi, item in carried]
        for window in (window for window in self._sliding.values() if window.load.loop is loop):
            for item in self._row_ends(window, is_new=False):
                starts = {phi: self.value(phi.operands[0], item) for phi in loop.carried}
                carried.append((window.load, item))
                firsts.append(self._load_ahead(window, item, starts))
                followers.append((window.load, items.moved(item, window.axis, -window.heir)))

        before = code.block
        header, body, latch, after = (code.new_block() for _ in range(4))
        code.go_on(Op.Branch, header, at=header)
        phis = [code.add(Op.Phi, first.type) for first in firsts]
        self.made.update(zip(carried, phis, strict=True))
        code.add(Op.LoopMerge, None, after, latch, 0)
        code.go_on(Op.Branch, body, at=body)
        ways = self.write(loop, after)
        for phi, first, following in zip(phis, firsts, followers, strict=True):
            edit.set_operands(phi, [first, before, self.value(*following), latch])
        code.go_on(Op.Branch, latch, at=latch)
        code.go_on(Op.Branch, header, at=after)
        results = [(phi, item) for phi in loop.results for item in items.along(phi.axes)]
        for at, key in enumerate(results):
            pairs = [operand for block, values in ways for operand in (values[at], block)]
            self.made[key] = code.add(Op.Phi, self._copies[key[0].type], *pairs)

    def _row_ends(self, window: Window, is_new: bool) -> list[Item]:
        """The items that get a new value at each turn, or else those that inherit theirs."""
        end = self._items.shape[window.axis] - 1 if window.heir < 0 else 0
        items = self._items.along(window.load.axes)
        return [item for item in items if (item[window.axis] == end) == is_new]

    def _load_ahead(self, window: Window, item: Item, known: dict[Any, Any]) -> Instruction:
        """What the item would read, even if it is not there, or zero if that is out of bounds."""

        def value_of(value: Any) -> Any:
            is_made = isinstance(value, Step) and value.op in (Op.Nop, Op.Phi)
            if value not in known and is_recomputed(value, window) and not is_made:
                known[value] = self._new(value, value_of)
            return known.get(value) or self.value(value, item)

        code, index = self._code, value_of(window.position)
        length = self.made[self._lengths[window.length], Items.FIRST]
        with code.only_if(code.add(Op.ULessThan, self._bool, index, length)):
            value = self._new(window.load, value_of)
        return code.visible(value)  # type: ignore[no-any-return]
