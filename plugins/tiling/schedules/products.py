"""Products, distances and n-body sums: kernels whose items reuse each other's loads in a loop."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

from spvbuild.ir import Instruction, Op
from spvbuild_plugins.tiling.emit.module import ScheduledModule
from spvbuild_plugins.tiling.emit.sizes import Size, product
from spvbuild_plugins.tiling.emit.tiles import Span, place_tiles
from spvbuild_plugins.tiling.emit.writer import Writer
from spvbuild_plugins.tiling.form.kernel import Axis, Kernel, Loop, code_size
from spvbuild_plugins.tiling.schedules import accesses
from spvbuild_plugins.tiling.schedules.staging import (
    ChunkSizes,
    Operand,
    find_operands,
    write_staged,
)
from spvbuild_plugins.tiling.schedules.streams import WORKGROUP, local_registers, total_items

MIN_WORKGROUPS = 160
"""Fewer workgroups of 256 leave some of a large GPU's cores idle."""
_MAX_OPERANDS = 6
_MAX_ACCUMULATORS = 64
_MAX_UNROLLED = 4000
"""Instructions in the unrolled body of a loop, for all of an invocation's items."""
_MAX_INSTRUCTIONS = 16_000
_MIN_ITERATIONS = 8


class Reuse(NamedTuple):
    """The one or two axes to tile, and what is staged in each loop."""

    axes: list[Axis]
    operands: dict[Loop, list[Operand]]


def find_reuse(kernel: Kernel) -> Reuse | None:
    """Finds two axes that each share a load which the other does not; or else one axis."""
    across, *others = accesses.axes_by_contiguity(kernel)
    pairs = [list(pair) for pair in combinations([across, *others], 2)]
    for axes in [*pairs, [across]] if not local_registers(kernel) else ():
        found = {each: find_operands(kernel, each, axes) for each in kernel.top.inner()}
        # A loop that holds a staged loop is left alone: the inner one does most of the loading.
        innermost = (loop for loop in found if not any(map(found.get, loop.inner())))
        staged = {loop: found[loop][:_MAX_OPERANDS] for loop in innermost if found[loop]}
        varying = {operand.axis for operands in staged.values() for operand in operands}
        if varying.issuperset(axes if axes[1:] else [None]):
            return Reuse(axes, staged)
    return None


def write_tiles(code: ScheduledModule, reuse: Reuse) -> Size:
    """Writes the `tile-N` schedules: a square tile for each workgroup and for each invocation."""
    kernel = code.kernel
    largest = next((n for n in (8, 4, 2) if _fits(kernel, reuse, n * n)), 1)
    side, items = code.constant("side", 16), code.constant("items", largest)
    lines = code.constant("lines", 8)
    tiles = place_tiles(code, *(Span(axis, side, items) for axis in reuse.axes))

    def sizes(operands: list[Operand]) -> ChunkSizes:
        depth = lines // max(operand.phases for operand in operands)
        has_uniform = any(operand.axis is None for operand in operands)
        depth = lines if has_uniform else depth
        return ChunkSizes(side * side, depth, depth, min(largest, 4))

    _write(Writer(code, tiles, is_cooperative=True), reuse, sizes)
    extents = [Size(axis.extent) for axis in reuse.axes]
    batches = product(axis.extent for axis in kernel.axes if axis not in reuse.axes)
    shapes = [(16, largest), *[(16, 4)] * (largest > 4), (8, min(largest, 4))]
    for invocations, count in shapes:
        width = invocations * count
        workgroups = product(extent.ceil_div(width) for extent in extents)
        covered = workgroups * width * width
        is_full = covered <= product(extents) * (2 if invocations > 8 else 3)
        has_enough = workgroups * batches >= MIN_WORKGROUPS if invocations > 8 else Size(1)
        chunk = 16 if count < 8 and _fits(kernel, reuse, 2 * count * count) else 8
        code.add_schedule(
            f"tile-{width}",
            {side: invocations, items: count, lines: chunk},
            preferred=is_full & has_enough & _has_long_loops(code),
            candidate=covered <= product(extents) * (2 if invocations > 8 else 8),
        )
    return side * side


def write_broadcasts(code: ScheduledModule, reuse: Reuse) -> Size:
    """Writes the `staged-N` schedules, for loads that a whole workgroup shares, as in n-body."""
    kernel, (axis,) = code.kernel, reuse.axes
    workgroup, items = code.constant("workgroup", WORKGROUP), code.constant("items", 1)
    tiles = place_tiles(code, Span(axis, workgroup, items))
    sizes = ChunkSizes(workgroup, workgroup, Size(8 if _fits(kernel, reuse, 4) else 4), 1)
    _write(Writer(code, tiles, is_cooperative=True), reuse, lambda _: sizes)
    extent, total = Size(axis.extent), total_items(kernel)
    is_wide = (extent >= WORKGROUP // 2) & _has_long_loops(code, 4)
    # Other loads in the loop would cost far more than those that staging saves.
    in_loops = accesses.buffer_accesses(inst for loop in reuse.operands for inst in loop.insts())
    staged = sum(len(operand.loads) for operands in reuse.operands.values() for operand in operands)
    is_wide &= int(staged > len(in_loops) - staged)
    has_enough, fits = total >= 256 * MIN_WORKGROUPS * 4, int(_fits(kernel, reuse, 4))
    code.add_schedule("staged-256", {workgroup: 256, items: 1}, preferred=is_wide & has_enough)
    code.add_schedule("staged-128", {workgroup: 128, items: 1}, preferred=is_wide)
    code.add_schedule("staged-512", {workgroup: 256, items: 2}, fits, candidate=extent >= 512)
    return workgroup


def _write(writer: Writer, reuse: Reuse, sizes: Callable[[list[Operand]], ChunkSizes]) -> None:
    arrays: dict[Any, Instruction] = {}
    for loop, operands in reuse.operands.items():
        writer.custom_loops[loop] = partial(write_staged, writer, operands, sizes(operands), arrays)
    writer.in_lockstep.update(reuse.operands)
    if reuse.axes[1:]:
        writer.write_kernel_by_row(reuse.axes[1])
    else:
        writer.write_kernel()
    writer.code.iteration_factor = Size(4)


def _has_long_loops(code: ScheduledModule, times: int = 1) -> Size:
    iterations = code.unit.iterations
    return Size(1) if iterations is None else Size(iterations) >= _MIN_ITERATIONS * times


def _fits(kernel: Kernel, reuse: Reuse, items: int) -> bool:
    """Whether that many items an invocation leave the registers and the code a usual size."""
    tiled = sum(axis.bit for axis in reuse.axes)
    others = (loop for loop in kernel.top.inner() if loop not in reuse.operands)
    if kernel.emulated or any(loop.exit_deps & tiled for loop in others):
        return False

    def own(values: Iterable[Instruction]) -> list[Instruction]:
        return [value for value in values if kernel.deps(value) & tiled == tiled]

    for loop in reuse.operands:
        live = own([*(each.phi for each in loop.carried), *_live_across(kernel, loop)])
        registers = accesses.registers_of(live) + 2 * bool(kernel.masks_in(loop))
        unrolled = 8 * items * code_size(own(loop.insts()))
        if items * registers > _MAX_ACCUMULATORS or unrolled > _MAX_UNROLLED:
            return False
    return items * code_size(own(kernel.top.insts())) <= _MAX_INSTRUCTIONS


def _live_across(kernel: Kernel, loop: Loop) -> list[Instruction]:
    """The values in variables that are made before the loop, and needed in it or after it."""
    order = {inst: at for at, inst in enumerate(kernel.top.insts())}
    start = min(order[inst] for inst in loop.insts())
    firsts = {each.first for outer in loop.with_parents() for each in outer.carried}
    live = [i for i in order if order[i] < start and (i in kernel.materialized or i.op == Op.Load)]
    live += [
        each.phi for outer in loop.with_parents() if outer is not loop for each in outer.carried
    ]
    for other in kernel.top.inner():
        if other.insts() and order[other.insts()[0]] < start and other not in loop.with_parents():
            live += other.results
    needed = (value for value in live if any(order.get(u, start) >= start for u in value.users))
    return [value for value in needed if value not in firsts]
