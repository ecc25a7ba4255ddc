"""The launches that run the tiled module."""

from __future__ import annotations

import math
from collections import defaultdict

from spvbuild.analysis.launch.inputs import GRID, IS_MESA, IS_SPLIT
from spvbuild.artifact.checks import MOST_ELEMENTS
from spvbuild.artifact.conditions import TILING, Expression, Value, all_of
from spvbuild_plugins.tiling.costs import Costs
from spvbuild_plugins.tiling.estimates import Estimates
from spvbuild_plugins.tiling.shapes import Choice
from spvbuild_plugins.tiling.steps import Kernel, Loop

_ASKED = Value("tiling", (), "SPVBUILD_TILING")
_IS_OLD = Value("driver", ("llvmpipe Mesa 22.",), "the driver is Mesa 22")
_CORES = Value("cores", (), "the cores")
_MOST_GROUPS = 65535
"""Along an axis, on every device."""
_FEWEST_TURNS, _UNKNOWN_TURNS = 3, 8
_LEAST_WORK = 1 << 16
"""In turns of a loop. Less takes too short a time to be worth the driver's compiling for."""
_DOUBT = 0.15
"""The part of an item's cost that is added to the model's, for all that it leaves out."""


def condition(
    kernel: Kernel, choice: Choice, covers: tuple[int, ...], estimates: Estimates
) -> Expression:
    measured, on, always = (("==", _ASKED, TILING.index(w)) for w in ("measured", "on", "always"))
    is_asked = ("or", on, all_of(measured, IS_MESA))
    fits = (
        ("<=", n, size * _MOST_GROUPS) for n, size in zip(estimates.grid(), covers, strict=True)
    )
    return all_of(
        ("or", always, all_of(is_asked, _gains(kernel, choice, covers, estimates))),
        *fits,
        _has_rows(kernel, covers, estimates),
    )


def _has_rows(kernel: Kernel, covers: tuple[int, ...], estimates: Estimates) -> Expression:
    """What was assumed to see one axis as two. No id may wrap, not even past the last row."""
    if not kernel.rows:
        return 1
    width = estimates.grid()[0]
    return all_of(
        ("<", 0, width),
        ("<=", ("+", GRID[0], ("*", width, covers[1])), MOST_ELEMENTS),
        ("==", ("*", *GRID[1:]), 1),
        ("==", IS_SPLIT, 0),
    )


def _gains(
    kernel: Kernel, choice: Choice, covers: tuple[int, ...], estimates: Estimates
) -> Expression:
    """Neither short loops, idle cores nor half-empty tiles may eat the gain."""
    turns = {loop: estimates.turns(loop) for loop in kernel.top.loops()}

    def total(costs: Costs, loop: Loop = kernel.top) -> Expression:
        terms: list[Expression] = [math.ceil(costs[loop])] if costs[loop] else []
        for inner in (part for part in loop.body if isinstance(part, Loop)):
            count = turns[inner]
            count, each = _UNKNOWN_TURNS if count is None else count, total(costs, inner)
            terms.append(count if each == 1 else ("*", count, each))
        return ("+", *terms) if terms[1:] else terms[0]

    extents = [extent for axis, extent in enumerate(estimates.extents()) if axis in kernel.ids]
    sizes = [covers[axis] for axis in kernel.ids]
    shares = _shares(extents, estimates.grid()[max(kernel.ids)], sizes)
    count, lanes = math.prod(choice.items.shape), math.prod(covers) // math.prod(choice.items.shape)
    items, at_once = ("*", *extents), ("*", shares, lanes)
    old, new = (
        (
            "<=",
            ("*", at_once, total({loop: tile[loop] + _DOUBT * count * one[loop] for loop in one})),
            ("*", items, total(one)),
        )
        for one, tile in choice.costs
    )
    innermost = {loop: 1.0 for loop in turns if len(list(loop.loops())) == 1}
    work = total(defaultdict(float, innermost))
    return all_of(
        ("<=", _FEWEST_TURNS, work),
        ("<=", _LEAST_WORK, ("*", items, work)),
        ("or", new, all_of(_IS_OLD, old)),
    )


def _shares(extents: list[Expression], height: Expression, sizes: list[int]) -> Expression:
    """The busiest core's tiles, times the cores.

    Each core gets one stretch of the grid, so empty rows of tiles at its end leave some idle.
    """

    def tiles(lengths: list[Expression]) -> Expression:
        pairs = zip(lengths, sizes, strict=True)
        return ("*", *(("//", ("+", n, size - 1), size) if size > 1 else n for n, size in pairs))

    shared_out = ("+", tiles([*extents[:-1], height]), _CORES, -1)
    if height == extents[-1]:
        return shared_out
    return ("min", shared_out, ("*", tiles(extents), _CORES))
