"""For a CPU driver: each invocation does a tile of neighbouring items, which share their loads."""

from __future__ import annotations

import math
from contextlib import AbstractContextManager
from functools import partial

from spvbuild.analysis.predicates import order_of
from spvbuild.artifact.conditions import Value
from spvbuild.ir import Instruction
from spvbuild_plugins.tiling import MIN_CPU_ITERATIONS, MIN_CPU_WORK
from spvbuild_plugins.tiling.emit.builder import Number
from spvbuild_plugins.tiling.emit.module import ScheduledModule
from spvbuild_plugins.tiling.emit.sizes import Size, product
from spvbuild_plugins.tiling.emit.tiles import Span, Tile, place_tiles
from spvbuild_plugins.tiling.emit.values import Variable
from spvbuild_plugins.tiling.emit.writer import Writer
from spvbuild_plugins.tiling.form.kernel import Axis, Kernel, Loop, code_size
from spvbuild_plugins.tiling.schedules import accesses
from spvbuild_plugins.tiling.schedules.streams import local_registers, total_items

WORKGROUP = 8
"""How many invocations Mesa's CPU driver runs at once."""
_CORES = Size(Value("cores", (), "the cores"))
_MAX_INSTRUCTIONS = 5000


def find_shared_axes(kernel: Kernel) -> list[Axis]:
    """Up to two axes along which neighbours share at least half of the loads in loops."""
    loops = list(kernel.top.inner())
    loads = [load for loop in loops for load in accesses.buffer_accesses(loop.direct_insts())]
    together = [a for a in kernel.axes if not any(loop.exit_deps & a.bit for loop in loops)]

    def shared(axis: Axis) -> set[Instruction]:
        same = {load for load in loads if not kernel.deps(load) & axis.bit}
        return same | {load for loop in loops for load in _windows(kernel, loop, axis)}

    best = sorted(filter(shared, together), key=lambda axis: -len(shared(axis)))[:2]
    is_enough = 2 * len({load for axis in best for load in shared(axis)}) >= len(loads)
    can_tile = is_enough and not local_registers(kernel) and not kernel.emulated
    return [axis for axis in kernel.axes if axis in best] if can_tile else []


def write_cpu_tiles(code: ScheduledModule, axes: list[Axis]) -> int:
    """Writes the `cpu-WxH` and `cpu-N` schedules, and returns their workgroup size."""
    kernel = code.kernel
    first = kernel.axes[0] if len(axes) == 1 else axes[0]
    items = {axis: code.constant("items", 1) for axis in axes}
    counts = {first: Size(1)} | items
    spans = [Span(axis, WORKGROUP if axis is first else 1, n, n) for axis, n in counts.items()]
    writer = Writer(code, place_tiles(code, *spans))
    for loop in kernel.top.inner():
        tiles = [tile for tile in writer.tiles if tile.span.axis in axes]
        found = ((tile, _windows(kernel, loop, tile.span.axis)) for tile in tiles)
        windows = {load: (tile, sign) for tile, signs in found for load, sign in signs.items()}
        if windows:
            writer.custom_loops[loop] = partial(_slide, writer, windows)
            writer.handled.update(windows)
    writer.write_kernel()
    iterations = Size(code.unit.iterations or MIN_CPU_ITERATIONS)
    is_long = (iterations >= MIN_CPU_ITERATIONS) & (
        total_items(kernel) * iterations >= MIN_CPU_WORK
    )
    for shape in _shapes(kernel, len(axes), slides=bool(writer.custom_loops)):
        sizes = dict(zip(axes, shape, strict=True))
        covered = {a: sizes.get(a, 1) * (WORKGROUP if a is first else 1) for a in kernel.axes}
        tiles_in_all = product(Size(axis.extent).ceil_div(n) for axis, n in covered.items())
        # Neither idle cores nor half-empty tiles may eat the gain.
        capacity = tiles_in_all.max(_CORES) * math.prod(covered.values())
        is_full = capacity <= total_items(kernel) * 2
        code.add_schedule(
            f"cpu-{'x'.join(map(str, shape))}",
            dict(zip(items.values(), shape, strict=True)),
            preferred=is_long & is_full & int(_is_dense(kernel)),
            candidate=is_full,
            device="cpu",
        )
    return WORKGROUP


def _shapes(kernel: Kernel, axes: int, slides: bool) -> list[tuple[int, ...]]:
    """The best shape comes first. A window serves a row with one load, so it likes long rows."""
    largest = (8, 4) if slides else (4, 8)
    shapes: list[tuple[int, ...]] = [largest, (8, 2), (1, 8), (2, 2)] if axes == 2 else [(8,), (2,)]
    size = code_size(kernel.top.insts())
    fitting = [shape for shape in shapes if math.prod(shape) * size <= _MAX_INSTRUCTIONS]
    return fitting or shapes[-1:]


def _is_dense(kernel: Kernel) -> bool:
    """Whether neighbours mostly enter the loops together, as under `x < w` or `x <= y`."""
    tests = (each for loop in kernel.top.body if isinstance(loop, Loop) for each in loop.mask)
    return all(order_of(each) for each in tests if kernel.deps(each[0]) & kernel.axis_bits)


def _windows(kernel: Kernel, loop: Loop, axis: Axis) -> dict[Instruction, int]:
    """The sliding-window loads, with their signs: an item reads what its neighbour reads next."""
    loads, bits = accesses.numeric_loads(kernel, loop.direct_insts()), axis.bit | loop.bit
    signs = ((load, accesses.sliding_sign(kernel, load, axis, loop)) for load in loads)
    return {load: sign for load, sign in signs if sign and kernel.can_speculate(load, loop, bits)}


def _slide(writer: Writer, windows: dict[Instruction, tuple[Tile, int]], loop: Loop) -> None:
    """Writes a loop with sliding-window reuse: an iteration loads one value for a row of items."""
    code, kernel = writer.code, writer.kernel
    assert loop.counter is not None
    writer.start(loop)
    variables = {}
    for load in windows:
        with writer.substituting({loop.counter: code.index(-1)}):
            variables[load] = Variable(writer, writer.type_of(load), kernel.deps(load))
            with writer.for_items(kernel.deps(load)):
                variables[load].store(writer.value(load))
    with code.for_range(0, writer.index(loop.trips)) as number:
        for load, (tile, sign) in windows.items():
            with writer.substituting({loop.counter: number}):
                _shift(writer, load, variables[load], tile, sign)
        code.frames[-1].providers.update({load: each.load for load, each in variables.items()})
        writer.iterate(loop, number)
    writer.finish(loop)


def _shift(writer: Writer, load: Instruction, window: Variable, tile: Tile, sign: int) -> None:
    code, bit, last = writer.code, tile.span.axis.bit, Size(tile.span.items) - 1

    def item(step: Number) -> AbstractContextManager[object]:
        return code.frame(items={bit: code.index(step) if sign > 0 else code.index(last) - step})

    with writer.for_items(writer.kernel.deps(load) & ~bit):
        with code.unrolled(last) as step:
            with item(step + 1):
                value = window.load()
            with item(step):
                window.store(value)
        with item(last):
            window.store(writer.value(load))
