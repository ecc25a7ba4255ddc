"""Adds the tiled module to a kernel, as an alternative."""

from __future__ import annotations

import math
from typing import Any

from spvbuild import transform
from spvbuild.analysis import memory
from spvbuild.artifact.checks import Tile
from spvbuild.ir import BuiltIn, Decoration, Editor, ExecutionMode, Function, Op
from spvbuild.plugin import Unit
from spvbuild.transform.pushed import push_words, room_for
from spvbuild_plugins.tiling.cells import keep_outputs_in_cells
from spvbuild_plugins.tiling.code import Code
from spvbuild_plugins.tiling.condition import condition
from spvbuild_plugins.tiling.estimates import Estimates
from spvbuild_plugins.tiling.flatten import flatten
from spvbuild_plugins.tiling.items import Items
from spvbuild_plugins.tiling.lockstep import Lockstep
from spvbuild_plugins.tiling.obstacles import Obstacle, kernel_of
from spvbuild_plugins.tiling.places import place_items
from spvbuild_plugins.tiling.rows import find_rows
from spvbuild_plugins.tiling.shapes import Choice, choose
from spvbuild_plugins.tiling.steps import Kernel

_WORKGROUP = (8, 1, 1)
"""What Mesa's CPU driver runs at once."""


def add_tiled_version(unit: Unit) -> None:
    try:
        kernel = flatten(function := kernel_of(unit.module), unit.edit)
        if not any(loop.parent for loop in kernel.top.loops()):
            raise Obstacle("no loop of it repeats")
        if 0 not in kernel.ids or not memory.built_ins(unit.module, BuiltIn.GlobalInvocationId):
            raise Obstacle("it does not read its global id along x")
        find_rows(kernel, estimates := Estimates(kernel, unit))
        keep_outputs_in_cells(kernel)
        choice = choose(kernel, estimates)
        for window in choice.windows:
            kernel.length(window.length)
        if room_for(len(kernel.lengths) + 3, unit.module) is None:
            raise Obstacle("its push constants have no room for the grid")
    except Obstacle as obstacle:
        unit.remark(f"not tiled, because {obstacle.why}", obstacle.at)
        return
    shape = choice.items.shape
    covers = tuple(map(math.prod, zip(shape, _WORKGROUP, strict=True)))
    tiled, copies = unit.add_alternative(condition(kernel, choice, covers, estimates))
    offset = _write(kernel, choice, copies[function], tiled.edit, copies)
    row = kernel.rows and estimates.word(kernel.rows.width)
    tile = Tile(_WORKGROUP, covers, tuple(kernel.lengths), offset, row)
    tiled.checks = tiled.checks._replace(tile=tile)
    size = "x".join(map(str, shape[: max(kernel.ids) + 1]))
    tiled.reason += f"; in tiles of {size}"
    unit.remark(f"on large grids, each invocation does a tile of {size} items")
    for window in choice.windows:
        unit.remark("neighbours pass this value on from turn to turn", window.load)


def _write(
    kernel: Kernel, choice: Choice, function: Function, edit: Editor, copies: dict[Any, Any]
) -> int:
    """In place of the function's body. Gives the offset of the words that it needs pushed."""
    words = [*kernel.lengths.values(), *kernel.grid]
    pushed = push_words(len(words), edit)
    assert pushed is not None
    copies.update({old: pushed.block for old, new in copies.items() if new.erased})
    code = Code(function, edit)
    lockstep = Lockstep(kernel, choice.items, choice.windows, code, copies)
    for number, word in enumerate(words):
        lockstep.made[word, Items.FIRST] = pushed.load(number, code.block, edit)
    place_items(kernel, choice.items, code, lockstep)
    lockstep.write(kernel.top)
    code.add(Op.Return, None)
    _set_workgroup(function, edit)
    transform.remove_dead_code(function, edit)
    transform.remove_dead_globals(edit)
    return pushed.offset


def _set_workgroup(function: Function, edit: Editor) -> None:
    """The kernel's own size stays as a plain constant, for the code that reads it."""
    for size in memory.built_ins(edit.module, BuiltIn.WorkgroupSize):
        edit.undecorate(size, Decoration.BuiltIn)
    for mode in edit.module.execution_modes[:]:
        if mode.operands[1] in (ExecutionMode.LocalSize, ExecutionMode.LocalSizeId):
            edit.erase(mode)
    edit.add_execution_mode(function, ExecutionMode.LocalSize, *_WORKGROUP)
