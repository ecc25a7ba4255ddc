"""Streams: workgroups of 256, shaped to the grid, with several coalesced items an invocation."""

from __future__ import annotations

from collections.abc import Sequence

from spvbuild.analysis import memory
from spvbuild.ir import Op
from spvbuild.ir.types import pointee_of
from spvbuild_plugins.tiling.emit.module import ScheduledModule
from spvbuild_plugins.tiling.emit.sizes import Size, product
from spvbuild_plugins.tiling.emit.tiles import Span, place_tiles
from spvbuild_plugins.tiling.emit.writer import Writer
from spvbuild_plugins.tiling.form.kernel import Axis, Kernel, code_size
from spvbuild_plugins.tiling.schedules.accesses import (
    axes_by_contiguity,
    buffer_accesses,
    bytes_of,
    registers_of,
)
from spvbuild_plugins.tiling.schedules.counts import Counts

WORKGROUP = 256
FULL_GPU = 1 << 18
"""About how many invocations a large GPU runs at once."""
_MAX_WIDTH = 64
"""The invocations of a workgroup along the first axis, where there is a second."""
_MAX_REGISTERS, _MAX_INSTRUCTIONS = 40, 1600


class Shape:
    """The invocations and items of a workgroup along one or two axes, as constants."""

    def __init__(self, code: ScheduledModule, axes: Sequence[Axis], adjacent: int = 1) -> None:
        self._extents = [Size(axis.extent) for axis in axes]
        self._adjacent, self._columns = adjacent, code.constant("items along x", 1)
        across = Span(axes[0], WORKGROUP, self._columns * adjacent, adjacent)
        self.spans = [across]
        if axes[1:]:
            self._width = code.constant("width", _MAX_WIDTH)
            self._rows = code.constant("items along y", 1)
            down = Span(axes[1], WORKGROUP // self._width, self._rows, self._rows)
            self.spans = [across._replace(invocations=self._width), down]

    def constants(self, items: int, max_width: int = _MAX_WIDTH) -> dict[Size, Size | int]:
        """Items go down the second axis as far as it reaches, since rows share what they load."""
        if not self.spans[1:]:
            return {self._columns: items}
        columns, rows = self._extents[0].ceil_div(self._adjacent), self._extents[1].rounded_up()
        height = (WORKGROUP // columns.rounded_up().at_most(max_width)).at_most(rows)
        down = (rows // height).at_most(items)
        return {self._width: WORKGROUP // height, self._rows: down, self._columns: items // down}

    def fills(self, items: int) -> Size:
        """Whether the grid has as many items along these axes as one workgroup covers."""
        return product(self._extents) >= WORKGROUP * items * self._adjacent


def write_streams(code: ScheduledModule) -> int:
    kernel = code.kernel
    shape = Shape(code, axes_by_contiguity(kernel)[:2])
    writer = Writer(code, place_tiles(code, *shape.spans))
    counts = Counts(writer, list(kernel.top.inner()))
    writer.write_kernel()
    total, items = total_items(kernel), items_that_fit(kernel)
    if items > 1:
        # A light kernel is bound by memory at any size. Any other first needs to fill the GPU.
        has_enough = total >= FULL_GPU * items if any(kernel.top.inner()) else Size(1)
        code.offer(
            f"stream-{items}",
            shape.constants(items),
            preferred=shape.fills(items) & has_enough,
            is_portable=not any(kernel.top.inner()),
        )
        code.offer(
            f"stream-{items}-unrolled",
            shape.constants(items) | counts.fixed,
            counts.can_unroll(items),
        )
    # Neighbours in a square are more likely to leave a loop together than those in a row.
    ends_by_data = any(loop.counter is None for loop in kernel.top.inner())
    one = shape.constants(1, 8 if ends_by_data else _MAX_WIDTH)
    code.offer("stream-1", one, preferred=shape.fills(1))
    code.offer("stream-1-unrolled", one | counts.fixed, counts.can_unroll(1))
    return WORKGROUP


def total_items(kernel: Kernel) -> Size:
    return product(axis.extent for axis in kernel.axes)


def has_divergent_loop(kernel: Kernel) -> bool:
    every_axis = sum(axis.bit for axis in kernel.axes)
    return bool(kernel.emulated) or any(loop.exit_bits & every_axis for loop in kernel.top.inner())


def local_registers(kernel: Kernel) -> int:
    """How many registers one item's local arrays take."""
    variables = filter(memory.is_written, kernel.module.entry_points[0].operands[1].variables())
    return sum(-(-bytes_of(pointee_of(variable)) // 4) for variable in variables)


def items_that_fit(kernel: Kernel) -> int:
    """Enough items for 16 bytes of each array, or for rows to share a loop, if registers allow."""
    if has_divergent_loop(kernel) or local_registers(kernel):
        return 1
    steps, loops = kernel.top.steps(), list(kernel.top.inner())
    sizes = [bytes_of(pointee_of(access.operands[0])) for access in buffer_accesses(steps)]
    items = 8 if loops or max(sizes, default=4) < 4 else 4
    live = [step for step in steps if step.op == Op.Load] + [
        c.phi for loop in loops for c in loop.carried
    ]
    masks = {mask for loop in loops for mask in kernel.masks_in(loop)}
    registers = registers_of(live) + len(masks) * len(loops)
    most = min(_MAX_REGISTERS // max(registers, 1), _MAX_INSTRUCTIONS // max(code_size(steps), 1))
    while items > max(most, 1):
        items //= 2
    return items
