"""Stages a workgroup's part of an array in shared memory: for a transpose, or a sliding window."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from spvbuild.ir import Instruction, Op
from spvbuild_plugins.tiling.emit.builder import Index
from spvbuild_plugins.tiling.emit.module import ScheduledModule
from spvbuild_plugins.tiling.emit.sizes import Size, product
from spvbuild_plugins.tiling.emit.tiles import Span, Tile, place_tiles
from spvbuild_plugins.tiling.emit.writer import Writer
from spvbuild_plugins.tiling.form.kernel import Axis, Kernel, Loop
from spvbuild_plugins.tiling.schedules import accesses
from spvbuild_plugins.tiling.schedules.streams import (
    FULL_GPU,
    WORKGROUP,
    has_divergent_loop,
    items_that_fit,
    total_items,
)
from spvbuild_plugins.tiling.schedules.unrolling import TripCounts

_SIDE = 32
_MAX_STAGED = 4
_MIN_WINDOW = 16
"""A window with fewer taps is served as well by the cache."""
_ITERATIONS_PER_TAP = 64
"""A bound on the iterations that fill shared memory before each window."""


class Side(NamedTuple):
    """One side of a staged tile: an axis, and any loop that slides along it."""

    axis: Axis
    loop: Loop | None = None
    sign: int = 1


class Staged(NamedTuple):
    """A load whose values for a whole workgroup are staged in shared memory."""

    load: Instruction
    sides: list[Side]
    """The contiguous side comes first."""
    before: Loop
    """The loop ahead of which the tile is loaded."""


def find_transposes(kernel: Kernel) -> list[Staged]:
    """The loads that are contiguous along another axis than the stores are."""
    across, *others = accesses.axes_by_contiguity(kernel)
    loads = accesses.numeric_loads(kernel, kernel.top.direct_insts())
    for down in others if not has_divergent_loop(kernel) else ():
        found = [
            Staged(load, [Side(down), Side(across)], kernel.top)
            for load in loads
            if kernel.deps(load) & across.bit
            and accesses.is_contiguous(kernel, load, down.id)
            and not accesses.is_contiguous(kernel, load, across.id)
            and kernel.can_speculate(load, kernel.top, across.bit | down.bit)
        ]
        if found:
            return found[:_MAX_STAGED]
    return []


def write_transposes(code: ScheduledModule, staged: list[Staged]) -> int:
    """Writes the `transpose` schedule, and returns its workgroup size."""
    (down, *_), (across, *_) = staged[0].sides
    spans = Span(across, _SIDE, 1), Span(down, WORKGROUP // _SIDE, _SIDE * _SIDE // WORKGROUP)
    writer = Writer(code, place_tiles(code, *spans), is_cooperative=True)
    _stage(writer, staged, {})
    writer.write_kernel()
    is_wide = (Size(across.extent) >= _SIDE // 2) & (Size(down.extent) >= _SIDE // 2)
    code.add_schedule("transpose", {}, preferred=is_wide)
    return WORKGROUP


def find_windows(kernel: Kernel) -> list[Staged]:
    """The loads such as `image[y + j, x + i]`, in loops whose counts the launch decides."""
    axes = accesses.axes_by_contiguity(kernel)[:2]
    both, found = sum(axis.bit for axis in axes), []
    loads = accesses.numeric_loads(kernel, kernel.top.insts())
    for load in loads if items_that_fit(kernel) > 1 else ():
        around = [loop for loop in kernel.location[load][0].with_parents() if loop.parent]
        known = [loop for loop in around if accesses.launch_size(kernel, loop.trips)]
        sides: list[Side] = []
        for axis in (axis for axis in axes if kernel.deps(load) & axis.bit):
            free = [loop for loop in known if loop not in [side.loop for side in sides]]
            signs = ((loop, accesses.sliding_sign(kernel, load, axis, loop)) for loop in free)
            sides.append(next((Side(axis, *each) for each in signs if each[1]), Side(axis)))
        sliding = [loop for loop in around if loop in [side.loop for side in sides]]
        bits = both | sum(loop.bit for loop in sliding)
        if sliding and kernel.can_speculate(load, sliding[-1], bits):
            found.append(Staged(load, sides, sliding[-1]))
    return found[:_MAX_STAGED]


def write_windows(code: ScheduledModule, staged: list[Staged]) -> int:
    """Writes the `window-N` schedules, and returns their workgroup size."""
    kernel, items = code.kernel, code.constant("items", 1)
    across, *others = accesses.axes_by_contiguity(kernel)[:2]
    spans = [Span(across, WORKGROUP, items)]
    if others:
        spans = [Span(across, _SIDE, 1), Span(others[0], WORKGROUP // _SIDE, items, items)]
    writer = Writer(code, place_tiles(code, *spans), is_cooperative=True)
    loops = list(dict.fromkeys(side.loop for each in staged for side in each.sides if side.loop))
    room = {loop: code.constant("taps", 1) for loop in loops}
    outermost = {each.before for each in staged}
    counts = TripCounts(
        writer, [loop for loop in kernel.top.inner() if outermost & {*loop.with_parents()}]
    )

    def write_loop(loop: Loop) -> None:
        code.barrier()
        _stage(writer, [each for each in staged if each.before is loop], room)
        writer.write_counted(loop)

    writer.custom_loops.update({each.before: write_loop for each in staged})
    writer.write_kernel()
    is_nested = any(each.before.parent is not kernel.top for each in staged)
    code.iteration_factor = Size(_ITERATIONS_PER_TAP if is_nested else 2)
    taps = {}
    for loop in loops:
        taps[room[loop]], is_exact = accesses.launch_size(kernel, loop.trips) or (Size(0), Size(0))
        code.conditions.append((is_exact & (taps[room[loop]] >= 1)).expression)
    is_profitable = product(taps.values()) >= _MIN_WINDOW
    for span in spans:
        is_profitable &= Size(span.axis.extent) >= Size(span.invocations) // 2
    rounded = {constant: count.next_power_of_two() for constant, count in taps.items()}
    max_items = items_that_fit(kernel)
    for count in (max_items, 1):
        has_enough = total_items(kernel) >= FULL_GPU // 2 * count if count > 1 else Size(1)
        code.add_schedule(
            f"window-{count}", {items: count, **rounded}, preferred=is_profitable & has_enough
        )
        fixed: dict[Size, Size | int] = {items: count, **taps, **counts.fixed}
        code.add_schedule(f"window-{count}-unrolled", fixed, counts.can_unroll(count))
    return WORKGROUP


def _stage(writer: Writer, staged: Sequence[Staged], room: dict[Loop, Size]) -> None:
    """Fills shared memory, and has the loads read from it."""
    code = writer.code
    tiles = {tile.span.axis: tile for tile in writer.tiles}
    providers = {each.load: _fill(writer, each, tiles, room) for each in staged}
    code.barrier()
    code.frames[-1].providers.update(providers)
    writer.handled.update(providers)


def _fill(
    writer: Writer, staged: Staged, tiles: dict[Axis, Tile], room: dict[Loop, Size]
) -> partial[Instruction]:
    code, (load, sides, _) = writer.code, staged
    lengths = [tiles[s.axis].span.covered + (room[s.loop] - 1 if s.loop else 0) for s in sides]
    # Where neighbours read across the lines, an odd pitch spreads them over the banks.
    pitch = lengths[0] + (sides[0].axis is not writer.tiles[0].span.axis)
    shared = code.shared(writer.type_of(load), product([pitch, *lengths[1:]]), "spvbuild_tile")
    with code.unrolled(product(lengths).ceil_div(WORKGROUP)) as step:
        number = step * WORKGROUP + code.invocation
        positions = [number % lengths[0], number // lengths[0]] if sides[1:] else [number]
        known, is_needed = {}, None
        for (axis, loop, sign), position in zip(sides, positions, strict=True):
            known[axis.id] = tiles[axis].origin + position
            needed = code.index(tiles[axis].span.covered)
            if loop and loop.counter:
                last = writer.index(loop.trips) - 1
                known[loop.counter], needed = code.index(0) if sign > 0 else last, needed + last
            is_inside = position < needed
            if is_needed:
                is_inside = code.add(Op.LogicalAnd, code.boolean, is_needed, is_inside)
            is_needed = is_inside
        with code.if_then(is_needed), writer.substituting(known):
            code.store(writer.value(load), shared, _position(positions, pitch))
    return partial(_read, writer, staged, tiles, shared, pitch)


def _read(
    writer: Writer, staged: Staged, tiles: dict[Axis, Tile], shared: Instruction, pitch: Size
) -> Instruction:
    positions = []
    for axis, loop, sign in staged.sides:
        position = tiles[axis].offset(writer.item(tiles[axis]))
        if loop:
            number = writer.index(loop.counter)
            position += number if sign > 0 else writer.trip_count(loop) - 1 - number
        positions.append(position)
    writer.code.line = staged.load.line
    return writer.code.load(shared, _position(positions, pitch))


def _position(positions: list[Index], pitch: Size) -> Index:
    return positions[1] * pitch + positions[0] if positions[1:] else positions[0]
