"""Turns a function's branches into masks, and its phis into selects. The module is not changed."""

from __future__ import annotations

from functools import reduce
from typing import Any

from spvbuild.ir import Block, Editor, Function, Instruction, Op
from spvbuild.ir.model import incoming
from spvbuild_plugins.tiling.nest import Nest
from spvbuild_plugins.tiling.obstacles import CONTROL
from spvbuild_plugins.tiling.steps import Exit, Kernel, Loop, Run, Step, settle
from spvbuild_plugins.tiling.values import Values

Condition = Instruction | None
"""None always holds."""
_Way = tuple[Condition, list[Instruction]]
"""When an item comes to a block that way, and what each of the block's phis then takes."""


def flatten(function: Function, edit: Editor) -> Kernel:
    values = Values(edit)
    _Flattener(Nest(function), values).fill(values.kernel.top, None)
    settle(values.kernel)
    return values.kernel


class _Flattener:
    def __init__(self, nest: Nest, values: Values) -> None:
        self._nest, self._values = nest, values

    def fill(self, loop: Loop, header: Block | None) -> None:
        nest, values = self._nest, self._values
        companions = nest.companions(header)
        ways: dict[Block, list[_Way]] = {}
        reached: dict[Block, tuple[Condition, Step]] = {}
        for node in nest.nodes(header):
            values.start(loop, Run([], loop.mask))
            arrivals = ways.get(node, [])
            if node in companions:
                reached[node] = reached[companions[node]]
            else:
                reached[node] = self._any([when for when, _ in arrivals], loop)
            condition, mask = reached[node]
            phis = node.phis() if arrivals else []
            chosen = [self._choose(phi, at, arrivals) for at, phi in enumerate(phis)]
            if node in nest.latch and node is not header:
                inner = self._inner_loop(node, Loop(mask, loop), chosen)
                ways.setdefault(node.end.operands[0], []).append((condition, [*inner.results]))
                continue
            values.of_original.update(zip(phis, chosen, strict=True))
            values.start(loop, Run([], mask, condition))
            for instruction in node.instructions():
                if instruction.op != Op.Phi and instruction.op not in CONTROL:
                    values.copy(instruction)
            values.start(loop, Run([], loop.mask))
            for target, way in self._ways_on(node, condition, loop, header):
                ways.setdefault(target, []).append(way)

    def _inner_loop(self, header: Block, loop: Loop, firsts: list[Instruction]) -> Loop:
        assert loop.parent is not None
        for phi, first in zip(header.phis(), firsts, strict=True):
            loop.carried.append(carried := Step(Op.Phi, phi.type, first))
            self._values.of_original[phi], carried.loop = carried, loop
        for phi in header.end.operands[0].phis():
            loop.results.append(result := Step(Op.Phi, phi.type))
            result.loop = loop.parent
        loop.parent.body.append(loop)
        self.fill(loop, header)
        followers = self._passed(self._nest.latch[header], header)
        for carried, following in zip(loop.carried, followers, strict=True):
            carried.operands.append(following)
        return loop

    def _ways_on(
        self, block: Block, condition: Condition, loop: Loop, header: Block | None
    ) -> list[tuple[Block, _Way]]:
        """Adds any exit to the loop. Those who pass it did not take it, so need no test of that."""
        if header and (after := header.end.operands[0]) in block.successors():
            when = self._both(condition, self._test(block, after)) or self._values.true
            loop.body.append(exit := Exit(when, self._passed(block, after)))
            for result, value in zip(loop.results, exit.values, strict=True):
                result.operands.append(value)
            self._values.start(loop, Run([], loop.mask))
        targets = self._nest.targets(block, header)
        tests = [self._test(block, target) if targets[1:] else None for target in targets]
        return [
            (target, (self._both(condition, test), self._passed(block, target)))
            for target, test in zip(targets, tests, strict=True)
        ]

    def _passed(self, source: Block, target: Block) -> list[Instruction]:
        found = (next(v for v, way in incoming(phi) if way is source) for phi in target.phis())
        return [self._values.of(value) for value in found]

    def _test(self, block: Block, target: Block) -> Condition:
        """When the block's branch goes there."""
        if not block.successors()[1:]:
            return None
        values, branch = self._values, block.terminator
        value = values.of(branch.operands[0])
        if branch.op == Op.BranchConditional:
            return value if branch.operands[1] is target else values.logic(Op.LogicalNot, value)
        is_default = branch.operands[1] is target
        cases = zip(branch.operands[2::2], branch.operands[3::2], strict=True)
        matches = self._either(
            [
                values.logic(Op.IEqual, value, values.constant(value.type, bits))
                for bits, way in cases
                if (way is target) != is_default
            ]
        )
        return values.logic(Op.LogicalNot, matches) if is_default else matches

    def _any(self, conditions: list[Any], loop: Loop) -> tuple[Condition, Step]:
        """With its mask."""
        if None in conditions or not conditions:
            return None, loop.mask
        condition = self._either(conditions)
        return condition, self._values.logic(Op.Select, loop.mask, condition, self._values.false)

    def _either(self, conditions: list[Instruction]) -> Instruction:
        return reduce(lambda a, b: self._values.logic(Op.LogicalOr, a, b), conditions)

    def _both(self, outer: Condition, inner: Condition) -> Condition:
        """A select, as `inner` may be undefined where `outer` fails."""
        if outer is None or inner is None:
            return outer or inner
        return self._values.logic(Op.Select, outer, inner, self._values.false)

    def _choose(self, phi: Instruction, at: int, arrivals: list[_Way]) -> Instruction:
        *others, (_, passed) = arrivals
        chosen = passed[at]
        for when, passed in others:
            if when is None:
                chosen = passed[at]
            elif passed[at] is not chosen:
                chosen = self._values.add(Op.Select, phi.type, when, passed[at], chosen)
        return chosen
