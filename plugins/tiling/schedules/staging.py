"""Stages a loop's loads through shared memory, a chunk at a time, with double buffering.

A load that is the same along one axis of a tile is made once for the workgroup, and each invocation
keeps a tile of items in registers. The next chunk is fetched while this one is used. Every item
still goes through the loop in order, whatever its body does.
"""

from __future__ import annotations

from itertools import pairwise
from typing import Any, NamedTuple

from spvbuild.ir import Instruction, Op
from spvbuild.ir.names import LoopControl
from spvbuild.ir.types import NUMBERS, indexed_types
from spvbuild_plugins.tiling.emit.builder import Index
from spvbuild_plugins.tiling.emit.sizes import Size
from spvbuild_plugins.tiling.emit.writer import Writer
from spvbuild_plugins.tiling.form.kernel import Axis, Kernel, Loop
from spvbuild_plugins.tiling.schedules import accesses

_MAX_PHASES = 4


class Operand(NamedTuple):
    """Loads that are staged together, since one index of theirs differs by equal steps."""

    loads: list[Instruction]
    axis: Axis | None
    """The one axis of the tile along which the loads differ, if any."""
    position: int = 0
    """The position in the access chain of the index that tells the loads apart."""

    @property
    def phases(self) -> int:
        """The number of values that an iteration takes in shared memory: a power of two."""
        return 1 << (len(self.loads) - 1).bit_length()


def find_operands(kernel: Kernel, loop: Loop, axes: list[Axis]) -> list[Operand]:
    """The loop's loads that differ between iterations, but not along all of those axes."""
    tiled = sum(axis.bit for axis in axes)
    if not loop.counter or any(e.exit_deps & tiled for e in loop.with_parents() if e is not loop):
        return []
    found: list[Operand] = []
    for load in accesses.numeric_loads(kernel, loop.direct_insts()):
        bits = kernel.deps(load)
        is_reused = bits & loop.bit and bits & tiled != tiled
        if is_reused and kernel.can_speculate(load, loop, tiled | loop.bit):
            axis = next((axis for axis in axes if axis.bit & bits), None)
            alike = (at for at, each in enumerate(found) if each.axis is axis)
            if not any(_join(kernel, found, at, load) for at in alike):
                found.append(Operand([load], axis))
    return found


def _join(kernel: Kernel, operands: list[Operand], at: int, load: Instruction) -> bool:
    """Adds the load to that operand, if it is the next of an arithmetic progression."""
    loads = [*operands[at].loads, load]
    chains = [each.operands[0] for each in loads]
    shapes = {(chain.operands[0], len(chain.operands), chain.type) for chain in chains}
    if len(loads) > _MAX_PHASES or len(shapes) > 1:
        return False
    if load.type.op not in NUMBERS or chains[0].operands[0].op != Op.Variable:
        return False
    columns = zip(*(chain.operands[1:] for chain in chains), strict=True)
    differing = [(n, column) for n, column in enumerate(columns) if len(set(column)) > 1]
    if len(differing) != 1:
        return False
    ((position, indices),) = differing
    container, _ = list(indexed_types(chains[0]))[position]
    first, *others = (b.plus(a, -1) for a, b in pairwise(map(kernel.forms.of, indices)))
    if container.op == Op.TypeStruct or any(other != first for other in others):
        return False
    if any(accesses.bytes_of(index.type) != 4 for index in indices):
        return False
    operands[at] = operands[at]._replace(loads=loads, position=position)
    return True


class _Stage:
    """One operand's two buffers in shared memory, and the registers that it is fetched into."""

    def __init__(
        self, writer: Writer, operand: Operand, loop: Loop, sizes: ChunkSizes, shared: Any
    ) -> None:
        """`shared` gives an array in shared memory, from its element type and its length."""
        self._writer, self._code, self._operand, self._loop = writer, writer.code, operand, loop
        code, load, self._workgroup = writer.code, operand.loads[0], sizes.workgroup
        self._tile = next((tile for tile in writer.tiles if tile.span.axis is operand.axis), None)
        self._lines = sizes.depth * operand.phases
        self._pack = (sizes.pack if self._tile else 4) if load.type.op in NUMBERS else 1
        """How many values one element of shared memory holds: items, or else lines."""
        self._type = code.edit.vector_type(writer.type_of(load), self._pack)
        if self._tile:
            self._width = self._tile.span.covered // self._pack
            # The odd pitch spreads writes over the banks.
            self._half = self._lines * (self._width + 1)
        else:
            self._width, self._half = Size(1), self._lines // self._pack
        self._shared = shared(self._type, self._half * 2)
        self._steps = (self._lines * self._width).ceil_div(sizes.workgroup)
        self._fetched = code.local(self._type if self._tile else writer.type_of(load), self._steps)
        kernel = writer.kernel
        is_along_axis = operand.axis and accesses.is_contiguous(kernel, load, operand.axis.id)
        is_along_loop = accesses.is_contiguous(kernel, load, loop.counter)
        self._is_line_first = is_along_loop or not is_along_axis

    def fetch(self, first: Index) -> None:
        """Loads this invocation's share of the chunk that starts at that iteration."""
        code, tile = self._code, self._tile
        with code.unrolled(self._steps) as step:
            line, column, _ = self._share(step)
            if tile is None:
                return code.store(self._loaded(first, line, {}), self._fetched, step)
            across, id = tile.span.invocations, tile.span.axis.id
            start = tile.origin + column // across * (Size(across) * self._pack) + column % across
            ids = (start + Size(across) * at for at in range(self._pack))
            values = [self._loaded(first, line, {id: each}) for each in ids]
            packed = values[0]
            if values[1:]:
                packed = code.add(Op.CompositeConstruct, self._type, *values)
            return code.store(packed, self._fetched, step)

    def commit(self, half: Index) -> None:
        """Stores what was fetched in one of the two buffers."""
        code = self._code
        with code.unrolled(self._steps) as step:
            line, column, number = self._share(step)
            with code.if_then(number < self._lines * self._width):
                if self._tile:
                    position = [half * self._half + line * (self._width + 1) + column]
                else:
                    position = [half * self._half + line // self._pack]
                    position += [line % self._pack] if self._pack > 1 else []
                code.store(code.load(self._fetched, step), self._shared, *position)

    def provide(self, half: Index, group: Index, step: Index) -> None:
        """Gives the loads their values in iteration `group + step` of the chunk.

        `group` is a multiple of 4, so that unrolling makes each component a constant.
        """
        writer, code, phases = self._writer, self._code, self._operand.phases
        for phase, load in enumerate(self._operand.loads):
            code.line, line, type = load.line, step * phases + phase, writer.type_of(load)
            if (tile := self._tile) is None:
                position = half * self._half + group * phases // self._pack + line // self._pack
                value = code.load(self._shared, position)
                if self._pack > 1:
                    value = code.add(Op.VectorExtractDynamic, type, value, line % self._pack)
                code.frames[-1].values[load] = value
                continue
            variable = writer.new_variable(load)
            start = half * self._half + (group * phases + line) * (self._width + 1)
            start += tile.invocation
            with code.unrolled(Size(tile.span.items) // self._pack) as pack:
                packed = code.load(self._shared, start + pack * tile.span.invocations)
                for at in range(self._pack):
                    is_scalar = self._pack == 1
                    value = packed if is_scalar else code.add(Op.CompositeExtract, type, packed, at)
                    code.store(value, variable.variable, pack * self._pack + at)

    def _share(self, step: Index) -> tuple[Index, Index, Index]:
        """The line and the column that the invocation moves in that step, and their number."""
        number = step * self._workgroup + self._code.invocation
        if self._tile is None:
            return number, self._code.index(0), number
        if self._is_line_first:
            return number % self._lines, number // self._lines, number
        return number // self._width, number % self._width, number

    def _loaded(self, first: Index, line: Index, ids: dict[Instruction, Index]) -> Instruction:
        writer, code, (loads, _, position) = self._writer, self._code, self._operand
        assert self._loop.counter is not None

        def move_to_phase(indices: list[Any]) -> None:
            start = code.index(indices[position])
            second = writer.index(loads[1].operands[0].operands[1 + position])
            indices[position] = (start + (second - start) * (line % self._operand.phases)).value

        with writer.substituting({self._loop.counter: first + line // self._operand.phases, **ids}):
            change = move_to_phase if loads[1:] else None
            pointer = writer.pointer(loads[0].operands[0], False, change)
            code.line = loads[0].line
            return code.load(pointer)


class ChunkSizes(NamedTuple):
    """The sizes with which a loop is staged."""

    workgroup: Size
    depth: Size
    """The iterations in a chunk."""
    unrolled: Size
    """The number of iterations that are unrolled together: a multiple of 4, or else `depth`."""
    pack: int
    """How many of an invocation's items share one vector of shared memory."""


def write_staged(
    writer: Writer, operands: list[Operand], sizes: ChunkSizes, arrays: dict[Any, Any], loop: Loop
) -> None:
    """Writes a staged loop. It reuses the shared memory of earlier loops, which `arrays` holds."""
    code, taken = writer.code, set[Instruction]()

    def shared(type: Instruction, length: Size) -> Any:
        keys = ((type, length.expression, at) for at in range(len(operands)))
        key = next(key for key in keys if arrays.get(key) not in taken)
        if key not in arrays:
            arrays[key] = code.shared(type, length, "spvbuild_staged")
        taken.add(arrays[key])
        return arrays[key]

    def provide(group: Index, step: Index) -> None:
        for stage in stages:
            stage.provide(half, group, step)

    stages = [_Stage(writer, operand, loop, sizes, shared) for operand in operands]
    writer.handled.update(load for operand in operands for load in operand.loads)
    min_trips, trips = writer.trip_range(loop)
    differ = bool(writer.open_tiles(loop.exit_deps))
    writer.start(loop)
    for stage in stages:
        stage.fetch(code.index(0))
    with code.for_range(0, trips, sizes.depth) as first:
        half, left = first // sizes.depth % 2, trips - first
        for stage in stages:
            stage.commit(half)
        code.barrier()
        with code.if_then(code.index(sizes.depth) < left):
            for stage in stages:
                stage.fetch(first + sizes.depth)
        count = left.min(sizes.depth)
        for_all = (min_trips - min_trips.min(first)).min(count) if differ else count
        in_groups = for_all // sizes.unrolled * sizes.unrolled
        rolled = LoopControl.DontUnroll
        with writer.diverging():
            with (
                code.for_range(0, in_groups, sizes.unrolled, rolled) as group,
                code.unrolled(sizes.unrolled) as step,
            ):
                provide(group, step)
                writer.iterate(loop, first + group + step)
            with code.for_range(in_groups, count, control=rolled) as step:
                provide(code.index(0), step)
                with writer.for_items(loop.exit_deps):
                    is_inside = first + step < writer.index(loop.trips) if differ else None
                    with code.if_then(is_inside):
                        writer.iterate(loop, first + step)
    code.barrier()
    writer.finish(loop)
