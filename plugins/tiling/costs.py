"""Rough models of the drivers that were measured."""

from __future__ import annotations

from typing import NamedTuple

from spvbuild.ir import Op
from spvbuild.ir.model import ACCESS_CHAINS
from spvbuild.ir.types import lanes_of
from spvbuild_plugins.tiling.estimates import scattered_axes
from spvbuild_plugins.tiling.items import Items
from spvbuild_plugins.tiling.steps import Kernel, Loop, Run, Step, axes_of
from spvbuild_plugins.tiling.windows import Window


class Driver(NamedTuple):
    """What things cost, counted in additions."""

    access: int
    has_scalars: bool
    """Whether it loads only once from an address that does not vary along x, and so by lane."""
    skips: bool
    """Whether it jumps over a block that no lane enters."""


MESA_22, MESA_26 = Driver(28, False, False), Driver(18, True, True)
_TURN, _BRANCH, _LANE, _HARD = 6, 3, 2, 20
Costs = dict[Loop, float]
"""Of one turn of each loop, without the loops inside it."""


class Model:
    def __init__(self, kernel: Kernel, driver: Driver) -> None:
        self._driver = driver
        self.plain: Costs = dict.fromkeys(kernel.top.loops(), _TURN)
        self._tiled = {loop: [float(_TURN), *[0] * 7] for loop in self.plain}
        """By the axes along which the work varies."""
        for loop in self.plain:
            for run in (part for part in loop.body if isinstance(part, Run) and part.steps):
                self._count(run, loop)

    def tiled(self, items: Items, windows: list[Window]) -> Costs:
        costs = {loop: items.count(weights) for loop, weights in self._tiled.items()}
        for load, axis, *_ in windows:
            assert load.loop is not None and load.loop.parent is not None
            kept = len(items.along(load.axes)) * (1 - 1 / items.shape[axis]) * self._cost(load)
            costs[load.loop] -= kept
            costs[load.loop.parent] += kept
        return costs

    def _count(self, run: Run, loop: Loop) -> None:
        tested, tiled = axes_of(run.condition), self._tiled[loop]
        is_rare = self._driver.skips and run.condition and scattered_axes(run.condition)
        if run.condition:
            self.plain[loop] += _BRANCH
            tiled[tested] += _BRANCH
        for step in run.steps:
            if step.needs_mask and step.axes != tested:
                tiled[step.axes] += _BRANCH
            if not (is_rare and (step.needs_mask or step.axes & tested == tested)):
                tiled[step.axes] += self._cost(step)
                self.plain[loop] += 0 if is_rare else self._cost(step)

    def _cost(self, step: Step) -> int:
        if step.op in ACCESS_CHAINS or step.op in (Op.Bitcast, Op.CompositeExtract):
            return 0
        if step.op not in (Op.Load, Op.Store):
            return lanes_of(step.type) * (_HARD if step.is_hard else 1)
        lanes = lanes_of(step.type if step.op == Op.Load else step.operands[1].type)
        is_memory = step.needs_mask and step.operands[0].op != Op.Variable
        if is_memory and (step.axes & 1 or not self._driver.has_scalars):
            return self._driver.access + _LANE * lanes**2
        return 1 + lanes
