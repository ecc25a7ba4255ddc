"""Writes the kernel's values where they are needed, for the current items.

A value that differs between an invocation's items is written in a loop over them, which the driver
unrolls. So one module serves tiles of any size, and the driver merges what is written twice.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from spvbuild.analysis import memory
from spvbuild.analysis.launch.inputs import length_value
from spvbuild.ir import OUTSIDE, Instruction, Op
from spvbuild.ir.operations import UMIN
from spvbuild.ir.types import (
    bits_of,
    lanes_of,
    length_of,
    part_type,
    pointee_of,
    storage_of,
    width_of,
)
from spvbuild_plugins.tiling.emit.builder import Index
from spvbuild_plugins.tiling.emit.module import ScheduledModule
from spvbuild_plugins.tiling.emit.sizes import Size, product
from spvbuild_plugins.tiling.emit.tiles import Tile
from spvbuild_plugins.tiling.form.kernel import Axis
from spvbuild_plugins.tiling.form.scratch import may_divide_by_zero

_EditIndices = Callable[[list[Any]], None]


class Variable:
    """A variable with a value for each item along some axes: registers, once loops are unrolled."""

    def __init__(self, values: Values, type: Instruction, bits: int) -> None:
        self._values, self._tiles = values, values.open_tiles(bits)
        self.length = product(tile.span.items for tile in self._tiles)
        self.variable = values.code.local(type, self.length if self._tiles else None)

    def indices(self) -> list[Index]:
        """The indices of the current item in the variable."""
        found = self._values.code.index(0)
        for tile in reversed(self._tiles):
            found = found * tile.span.items + self._values.item(tile)
        return [found] if self._tiles else []

    def load(self) -> Instruction:
        """Loads the current item's value."""
        return self._values.code.load(self.variable, *self.indices())

    def store(self, value: Instruction) -> None:
        """Stores the current item's value."""
        self._values.code.store(value, self.variable, *self.indices())


class Values:
    """Rematerializes any value without effects, anywhere, even for an item that is masked off."""

    def __init__(self, code: ScheduledModule, tiles: Sequence[Tile] = ()) -> None:
        self.code, self.kernel, self.tiles = code, code.kernel, tiles
        self._tile_of = {tile.span.axis.id: tile for tile in tiles}
        self._locals: dict[Instruction, Variable] = {}
        for variable in self.kernel.module.entry_points[0].operands[1].variables():
            self._declare(variable)

    def move_tile(self, axis: Axis, origin: Index) -> None:
        """Sets the workgroup's first id along an axis, for the code that follows."""
        self._tile_of[axis.id] = self._tile_of[axis.id]._replace(origin=origin)

    def type_of(self, value: Instruction) -> Instruction:
        """The type of one of the kernel's values, in the new module."""
        return self.code.copies[value.type]  # type: ignore[no-any-return]

    def open_tiles(self, bits: int = -1) -> list[Tile]:
        """The tiles along the axes with those bits that have no current item yet."""
        for frame in self.code.frames:
            bits &= ~sum(frame.items)
        return [tile for tile in self.tiles if tile.span.axis.bit & bits]

    def open_axes(self) -> int:
        """The dependence bits of the tiled axes that have no current item yet."""
        return sum(tile.span.axis.bit for tile in self.open_tiles())

    def item(self, tile: Tile) -> Index:
        """The number of the current item among the invocation's, along a tile's axis."""
        bit = tile.span.axis.bit
        return next(frame.items[bit] for frame in reversed(self.code.frames) if bit in frame.items)

    @contextmanager
    def for_items(self, bits: int = -1) -> Iterator[None]:
        """Emits the context's code once for each item along the axes with those bits."""
        with ExitStack() as loops:
            for tile in reversed(self.open_tiles(bits)):
                item = loops.enter_context(self.code.unrolled(tile.span.items))
                self.code.frames[-1].items[tile.span.axis.bit] = item
            yield

    @contextmanager
    def substituting(self, values: Mapping[Instruction, Index | Instruction]) -> Iterator[None]:
        """Emits the context's code with those values for ids, counters and phis."""
        known = {key: v.value if isinstance(v, Index) else v for key, v in values.items()}
        own = (self.kernel.own_bit(key) for key in values)
        with self.code.frame(values=known, rebinds=sum(set(own))):
            yield

    def new_variable(self, value: Instruction) -> Variable:
        """Declares a variable, from which the code that follows reads the value."""
        variable = Variable(self, self.type_of(value), self.kernel.deps(value))
        self.code.frames[-1].providers[value] = variable.load
        return variable

    def index(self, value: Instruction | None) -> Index:
        """One of the kernel's 32-bit integers, as an `Index`."""
        return self.code.index(self.value(value))

    def value(self, value: Any) -> Any:
        """The new module's value for an operand of the kernel, emitted if it is not available."""
        if not isinstance(value, Instruction):
            return value
        code, frames = self.code, self.code.frames
        if value.block is OUTSIDE and value.op != Op.FunctionParameter:
            return code.copies[value]
        if value in self.kernel.invariant:
            if value not in frames[0].values:
                with code.at_entry():  # Some drivers would load a push constant at each iteration.
                    frames[0].values[value] = self.compute(value)
            return frames[0].values[value]
        bits, provide = self.kernel.dependences.get(value, 0), None
        for frame in reversed(frames):
            if value in frame.values:
                return frame.values[value]
            if (provide := frame.providers.get(value)) or frame.rebinds & bits:
                break
        if provide is None:
            assert value not in self.kernel.pinned and value.op != Op.Phi, value
        made = frames[-1].values[value] = provide() if provide else self.compute(value)
        return made

    def compute(self, value: Instruction, is_reached: bool = False) -> Instruction:
        """Emits one instruction. Unless the item is known to reach it, a load is clamped."""
        code, op = self.code, value.op
        if op == Op.FunctionParameter:
            if tile := self._tile_of.get(value):
                return (tile.origin + tile.offset(self.item(tile))).value
            return code.launch_value(self.kernel.launch_values[value]).value
        if op == Op.Undef:
            return code.edit.zero(self.type_of(value))
        operands = [
            self.pointer(each, is_reached) if _is_pointer(each) else self.value(each)
            for each in value.operands
        ]
        code.line = value.line or code.line
        if op == Op.Select:
            return code.select(*operands)
        if may_divide_by_zero(value):
            operands[1] = self._safe_divisor(op, *operands)
        made = code.add(op, code.copies.get(value.type), *operands)
        made.decorations = value.decorations
        return made

    def pointer(
        self, pointer: Instruction, is_reached: bool, change: _EditIndices | None = None
    ) -> Instruction:
        """Emits a pointer, clamped unless `is_reached`. `change` may first edit its indices."""
        root, path = memory.path_of(pointer)
        indices = list(map(self.value, path))
        if change:
            change(indices)
        if not is_reached:
            indices = self._clamped(root, path, indices)
        if root in self._locals:
            base, indices = self._locals[root].variable, self._locals[root].indices() + indices
        else:
            base = self.code.copies[root]
        type = self.code.edit.pointer_type(storage_of(base), self.code.copies[pointee_of(pointer)])
        return self.code.add(Op.AccessChain, type, base, *indices) if indices else base

    def last_index(self, length: Size) -> Index:
        """The greatest index of an array, which is assumed not to be empty."""
        self.code.conditions.append((length >= 1).expression)
        return self.code.launch_value(length - 1)

    def _declare(self, variable: Instruction) -> None:
        code, type = self.code, self.code.copies[pointee_of(variable)]
        if memory.is_written(variable):
            self._locals[variable] = Variable(self, type, -1)
        else:
            table = [code.copies[each] for each in variable.operands[1:]]
            code.copies[variable] = code.edit.local_variable(code.function, type, *table)

    def _clamped(self, root: Instruction, path: list[Instruction], indices: list[Any]) -> list[Any]:
        code, type, found = self.code, pointee_of(root), []
        for original, index in zip(path, indices, strict=True):
            known, length = bits_of(index), length_of(type)
            if type.op == Op.TypeRuntimeArray:
                last = self.last_index(Size(length_value(root, bits_of(path[0]) or 0) or 0))
            elif length is None:
                last = code.index(code.copies[type.operands[1]]) - 1
            else:
                last = code.index(length - 1)
            if known is None or length is None or known >= length:
                if width_of(index.type) != 32:
                    index = code.add(Op.UConvert, code.u32, index)
                index = code.add(UMIN, code.u32, index, last)
            found.append(index)
            type = part_type(type, bits_of(original) or 0)
        return found

    def _safe_divisor(self, op: int, dividend: Instruction, divisor: Instruction) -> Instruction:
        """The divisor, or 1 where the division would be undefined."""
        code, type = self.code, divisor.type
        tests = code.edit.vector_type(code.boolean, lanes_of(type))

        def equals(value: Instruction, bits: int) -> Instruction:
            return code.add(Op.IEqual, tests, value, code.edit.constant(value.type, bits))

        is_undefined = equals(divisor, 0)
        if op not in (Op.UDiv, Op.UMod):
            least = equals(dividend, 1 << width_of(type) - 1)
            overflows = code.add(Op.LogicalAnd, tests, least, equals(divisor, -1))
            is_undefined = code.add(Op.LogicalOr, tests, is_undefined, overflows)
        return code.add(Op.Select, type, is_undefined, code.edit.constant(type, 1), divisor)


def _is_pointer(operand: Any) -> bool:
    return isinstance(operand, Instruction) and operand.type.op == Op.TypePointer
