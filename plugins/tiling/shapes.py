"""Chooses the tile's shape."""

from __future__ import annotations

import math
from itertools import product
from typing import NamedTuple

from spvbuild_plugins.tiling.costs import MESA_22, MESA_26, Costs, Model
from spvbuild_plugins.tiling.estimates import Estimates, scattered_axes
from spvbuild_plugins.tiling.items import Items
from spvbuild_plugins.tiling.obstacles import Obstacle
from spvbuild_plugins.tiling.steps import Exit, Kernel, axes_of
from spvbuild_plugins.tiling.windows import Window, find_windows

_USUAL_TURNS, _USUAL_WINDOW = 32, 5
_SIZES = (1, 2, 4, 8)
_MOST_ITEMS, _MOST_STEPS = 32, 1500
_LEAST_GAIN = 1.35
_WORTH_DOUBLING = 1.12
"""Twice the items take longer to build and to compile, so they must be this much faster."""


class Choice(NamedTuple):
    items: Items
    windows: list[Window]
    costs: list[tuple[Costs, Costs]]
    """For the old driver and the new: those of one item alone, and of the tile."""
    merit: float


def choose(kernel: Kernel, estimates: Estimates) -> Choice:
    free = _free_axes(kernel)
    windows = find_windows(kernel, free)
    times = _usual_times(kernel, estimates, windows)
    models = [Model(kernel, driver) for driver in (MESA_22, MESA_26)]
    sizes, choices = [0] * 8, []
    for step in kernel.top.steps():
        sizes[step.axes] += 1 + 4 * step.needs_mask

    def total(costs: Costs) -> float:
        return sum(cost * times[loop] for loop, cost in costs.items())

    for shape in product(*(_SIZES if free >> axis & 1 else (1,) for axis in range(3))):
        count, items = math.prod(shape), Items(shape)
        if 1 < count <= _MOST_ITEMS and items.count(sizes) <= _MOST_STEPS:
            sliding = [window for window in windows if shape[window.axis] > 1]
            costs = [(model.plain, model.tiled(items, sliding)) for model in models]
            gain = count * math.sqrt(math.prod(total(one) / total(all) for one, all in costs))
            if gain >= _LEAST_GAIN:
                merit = gain / _WORTH_DOUBLING ** math.log2(count)
                choices.append(Choice(items, sliding, costs, merit))
    if not choices:
        raise Obstacle("neighbouring items share too little")
    return _best(choices)


def _best(choices: list[Choice]) -> Choice:
    return max(choices, key=lambda choice: choice.merit)


def _free_axes(kernel: Kernel) -> int:
    """Those along which neighbours go through each loop together."""
    free = sum(id.axes for id in kernel.ids.values())
    for exit in (part for part in kernel.top.parts() if isinstance(part, Exit)):
        free &= ~axes_of(exit.condition)
    if not free:
        raise Obstacle("its items leave a loop at different turns")
    for loop in kernel.top.loops():
        free &= ~scattered_axes(loop.mask)
    if not free:
        raise Obstacle("only scattered items may enter a loop")
    return free


def _usual_times(kernel: Kernel, estimates: Estimates, windows: list[Window]) -> Costs:
    """How often each loop's body runs."""
    times: Costs = {}
    for loop in kernel.top.loops():
        if not isinstance(turns := estimates.turns(loop), int):
            slides = any(window.load.loop is loop for window in windows)
            turns = _USUAL_WINDOW if slides else _USUAL_TURNS
        times[loop] = times[loop.parent] * max(turns, 1) if loop.parent else 1
    return times
