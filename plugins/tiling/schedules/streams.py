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
from spvbuild_plugins.tiling.schedules import accesses
from spvbuild_plugins.tiling.schedules.unrolling import TripCounts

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
        """The constants for that many items. They go down the second axis, as rows share loads."""
        if not self.spans[1:]:
            return {self._columns: items}
        columns = self._extents[0].ceil_div(self._adjacent)
        rows = self._extents[1].next_power_of_two()
        height = (WORKGROUP // columns.next_power_of_two().min(max_width)).min(rows)
        down = (rows // height).min(items)
        return {self._width: WORKGROUP // height, self._rows: down, self._columns: items // down}

    def fills(self, items: int) -> Size:
        """Whether the grid has as many items along these axes as one workgroup covers."""
        return product(self._extents) >= WORKGROUP * items * self._adjacent


def write_streams(code: ScheduledModule) -> int:
    """Writes the `stream-N` schedules, and returns their workgroup size."""
    kernel = code.kernel
    shape = Shape(code, accesses.axes_by_contiguity(kernel)[:2])
    writer = Writer(code, place_tiles(code, *shape.spans))
    counts = TripCounts(writer, list(kernel.top.inner()))
    writer.write_kernel()
    total, items = total_items(kernel), items_that_fit(kernel)
    if items > 1:
        # A light kernel is bound by memory at any size. Any other first needs to fill the GPU.
        is_light, many = not any(kernel.top.inner()), shape.constants(items)
        preferred = shape.fills(items) & (Size(1) if is_light else total >= FULL_GPU * items)
        code.add_schedule(f"stream-{items}", many, preferred=preferred, is_portable=is_light)
        code.add_schedule(f"stream-{items}-unrolled", many | counts.fixed, counts.can_unroll(items))
    # Neighbours in a square are more likely to leave a loop together than those in a row.
    ends_by_data = any(loop.counter is None for loop in kernel.top.inner())
    one = shape.constants(1, 8 if ends_by_data else _MAX_WIDTH)
    code.add_schedule("stream-1", one, preferred=shape.fills(1))
    code.add_schedule("stream-1-unrolled", one | counts.fixed, counts.can_unroll(1))
    return WORKGROUP


def total_items(kernel: Kernel) -> Size:
    """The number of items in the grid."""
    return product(axis.extent for axis in kernel.axes)


def has_divergent_loop(kernel: Kernel) -> bool:
    """Whether some loop's trip count may differ between items."""
    loops = kernel.top.inner()
    return bool(kernel.emulated) or any(loop.exit_deps & kernel.axis_bits for loop in loops)


def local_registers(kernel: Kernel) -> int:
    """The number of registers that one item's local arrays take."""
    variables = filter(memory.is_written, kernel.module.entry_points[0].operands[1].variables())
    return sum(-(-accesses.bytes_of(pointee_of(variable)) // 4) for variable in variables)


def items_that_fit(kernel: Kernel) -> int:
    """The items for each invocation: 16 bytes of each array or 8 rows, if registers allow."""
    if has_divergent_loop(kernel) or local_registers(kernel):
        return 1
    insts, loops = kernel.top.insts(), list(kernel.top.inner())
    sizes = [accesses.accessed_bytes(access) for access in accesses.buffer_accesses(insts)]
    items = 8 if loops or max(sizes, default=4) < 4 else 4
    live = [inst for inst in insts if inst.op == Op.Load]
    live += [each.phi for loop in loops for each in loop.carried]
    masks = {mask for loop in loops for mask in kernel.masks_in(loop)}
    registers = accesses.registers_of(live) + len(masks) * len(loops)
    limit = min(_MAX_REGISTERS // max(registers, 1), _MAX_INSTRUCTIONS // max(code_size(insts), 1))
    while items > max(limit, 1):
        items //= 2
    return items
