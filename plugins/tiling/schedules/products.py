"""Products, distances and n-body sums: kernels whose items reuse each other's loads in a loop."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

from spvbuild.ir import Instruction, Op
from spvbuild_plugins.tiling.emit.module import ScheduledModule
from spvbuild_plugins.tiling.emit.sizes import Size, product
from spvbuild_plugins.tiling.emit.tiles import Span, place_tiles
from spvbuild_plugins.tiling.emit.writer import Writer
from spvbuild_plugins.tiling.form.kernel import Axis, Kernel, Loop, code_size
from spvbuild_plugins.tiling.schedules import accesses
from spvbuild_plugins.tiling.schedules.staging import Operand, Sizes, find_operands, write_staged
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
    """Two axes if each lets some load be shared that the other does not; or else one."""
    across, *others = accesses.axes_by_contiguity(kernel)
    pairs = [[across, down] for down in others] + [
        [a, b] for a in others for b in others if a.bit < b.bit
    ]
    for axes in [*pairs, [across]] if not local_registers(kernel) else ():
        found = {
            loop: find_operands(kernel, loop, axes)[:_MAX_OPERANDS] for loop in kernel.top.inner()
        }
        # A loop that holds a staged loop is left alone: the inner one does most of the loading.
        staged = {
            loop: each
            for loop, each in found.items()
            if each and not any(map(found.get, loop.inner()))
        }
        varying = {operand.axis for operands in staged.values() for operand in operands}
        if varying.issuperset(axes if axes[1:] else [None]):
            return Reuse(axes, staged)
    return None


def write_tiles(code: ScheduledModule, reuse: Reuse) -> Size:
    """A square tile of the grid for each workgroup, and a smaller one for each invocation."""
    kernel = code.kernel
    most = next((n for n in (8, 4, 2) if _fits(kernel, reuse, n * n)), 1)
    side, items = code.constant("side", 16), code.constant("items", most)
    lines = code.constant("lines", 8)
    tiles = place_tiles(code, *(Span(axis, side, items) for axis in reuse.axes))

    def sizes(operands: list[Operand]) -> Sizes:
        depth = lines // max(operand.phases for operand in operands)
        has_uniform = any(operand.axis is None for operand in operands)
        depth = lines if has_uniform else depth
        return Sizes(side * side, depth, depth, min(most, 4))

    _write(Writer(code, tiles, is_cooperative=True), reuse, sizes)
    extents = [Size(axis.extent) for axis in reuse.axes]
    batches = product(axis.extent for axis in kernel.axes if axis not in reuse.axes)
    shapes = [(16, most), *[(16, 4)] * (most > 4), (8, min(most, 4))]
    for invocations, count in shapes:
        width = invocations * count
        workgroups = product(extent.ceil_div(width) for extent in extents)
        covered = workgroups * width * width
        is_full = covered <= product(extents) * (2 if invocations > 8 else 3)
        has_enough = workgroups * batches >= MIN_WORKGROUPS if invocations > 8 else Size(1)
        code.offer(
            f"tile-{width}",
            {
                side: invocations,
                items: count,
                lines: 16 if count < 8 and _fits(kernel, reuse, 2 * count * count) else 8,
            },
            preferred=is_full & has_enough & _is_long(code),
            candidate=covered <= product(extents) * (2 if invocations > 8 else 8),
        )
    return side * side


def write_broadcasts(code: ScheduledModule, reuse: Reuse) -> Size:
    """Stages loads that are the same for the whole workgroup, as in an n-body step."""
    kernel, (axis,) = code.kernel, reuse.axes
    workgroup, items = code.constant("workgroup", WORKGROUP), code.constant("items", 1)
    tiles = place_tiles(code, Span(axis, workgroup, items))
    sizes = Sizes(workgroup, workgroup, Size(8 if _fits(kernel, reuse, 4) else 4), 1)
    _write(Writer(code, tiles, is_cooperative=True), reuse, lambda _: sizes)
    extent, total = Size(axis.extent), total_items(kernel)
    is_wide = (extent >= WORKGROUP // 2) & _is_long(code, 4)
    # Other loads in the loop would cost far more than those that staging saves.
    in_loops = accesses.buffer_accesses(step for loop in reuse.operands for step in loop.steps())
    staged = sum(len(operand.loads) for operands in reuse.operands.values() for operand in operands)
    is_wide &= int(staged > len(in_loops) - staged)
    code.offer(
        "staged-256",
        {workgroup: 256, items: 1},
        preferred=is_wide & (total >= 256 * MIN_WORKGROUPS * 4),
    )
    code.offer("staged-128", {workgroup: 128, items: 1}, preferred=is_wide)
    code.offer(
        "staged-512",
        {workgroup: 256, items: 2},
        int(_fits(kernel, reuse, 4)),
        candidate=extent >= 512,
    )
    return workgroup


def _write(writer: Writer, reuse: Reuse, sizes: Callable[[list[Operand]], Sizes]) -> None:
    arrays: dict[Any, Instruction] = {}
    for loop, operands in reuse.operands.items():
        writer.own_loops[loop] = partial(write_staged, writer, operands, sizes(operands), arrays)
    writer.in_lockstep.update(reuse.operands)
    if reuse.axes[1:]:
        writer.write_kernel_by_row(reuse.axes[1])
    else:
        writer.write_kernel()
    writer.code.repeats = Size(4)


def _is_long(code: ScheduledModule, times: int = 1) -> Size:
    iterations = code.unit.iterations
    return Size(1) if iterations is None else Size(iterations) >= _MIN_ITERATIONS * times


def _fits(kernel: Kernel, reuse: Reuse, items: int) -> bool:
    """Whether that many items an invocation leave the registers and the code a usual size."""
    tiled = sum(axis.bit for axis in reuse.axes)
    others = (loop for loop in kernel.top.inner() if loop not in reuse.operands)
    if kernel.emulated or any(loop.exit_bits & tiled for loop in others):
        return False

    def own(values: Iterable[Instruction]) -> list[Instruction]:
        return [value for value in values if kernel.bits_of(value) & tiled == tiled]

    for loop in reuse.operands:
        state = accesses.registers_of(
            own([*(each.phi for each in loop.carried), *_held_across(kernel, loop)])
        )
        state += 2 * bool(kernel.masks_in(loop))
        if (
            items * state > _MAX_ACCUMULATORS
            or 8 * items * code_size(own(loop.steps())) > _MAX_UNROLLED
        ):
            return False
    return items * code_size(own(kernel.top.steps())) <= _MAX_INSTRUCTIONS


def _held_across(kernel: Kernel, loop: Loop) -> list[Instruction]:
    """The values in variables that are made before the loop, and needed in it or after it."""
    order = {step: at for at, step in enumerate(kernel.top.steps())}
    start = min(order[step] for step in loop.steps())
    firsts = {each.first for outer in loop.outwards() for each in outer.carried}
    held = [
        step
        for step in order
        if order[step] < start and (step in kernel.kept or step.op == Op.Load)
    ]
    held += [each.phi for outer in loop.outwards() if outer is not loop for each in outer.carried]
    held += [
        result
        for other in kernel.top.inner()
        for result in other.results
        if other.steps() and order[other.steps()[0]] < start and other not in loop.outwards()
    ]
    return [
        value
        for value in held
        if value not in firsts and any(order.get(user, start) >= start for user in value.users)
    ]
