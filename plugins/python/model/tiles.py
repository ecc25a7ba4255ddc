"""Moves a cooperative matrix element by element, for a tile that is not aligned as Vulkan asks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from spvbuild.ir import Instruction, Op, StorageClass
from spvbuild.ir.intrinsics import POSITIONS, UNCHECKED
from spvbuild.ir.operations import UMIN
from spvbuild.ir.types import pointee_of
from spvbuild_plugins.python.model import access
from spvbuild_plugins.python.model.emitter import Emitter
from spvbuild_plugins.python.model.types import BOOL, I32, U32, Type
from spvbuild_plugins.python.model.values import Number
from spvbuild_plugins.python.model.views import View, plus, times

if TYPE_CHECKING:
    from spvbuild_plugins.python.syntax.walker import Walker


class Tile(NamedTuple):
    """Where a matrix lies in an array."""

    corner: View
    """The first element, with the limits of the whole tile."""
    strides: tuple[Any, ...]
    shape: tuple[int, int]
    type: Instruction
    element: Type


def gather(w: Walker, tile: Tile) -> Instruction:
    matrix = _variable(w, w.emit.edit.zero(tile.type))
    _for_each_component(
        w,
        tile,
        lambda at, place: w.emit.new(Op.Store, None, _part(w, matrix, at), access.load(w, place)),
    )
    return w.emit.new(Op.Load, tile.type, matrix)


def scatter(w: Walker, tile: Tile, value: Instruction) -> None:
    matrix = _variable(w, value)
    _for_each_component(
        w, tile, lambda at, place: access.store(w, place, _component(w, tile, matrix, at))
    )


def _for_each_component(w: Walker, tile: Tile, step: Callable[[Number, View], Any]) -> None:
    """Calls `step` with the number of each component that a lane holds, and its place."""
    emit = w.emit
    positions = [_variable(w, emit.mark(POSITIONS, tile.type, emit.word(axis))) for axis in (0, 1)]
    count = emit.op(Op.CooperativeMatrixLengthKHR, U32, tile.type)
    # The minimum changes nothing, but bounds the loop for the passes.
    with _counting(emit, emit.op(UMIN, U32, count, emit.word(tile.shape[0] * tile.shape[1]))) as at:
        offset = tile.corner.offset
        for matrix, length, stride in zip(positions, tile.shape, tile.strides, strict=True):
            position = _as_index(w, _component(w, tile, matrix, at))
            offset = plus(w, offset, times(w, emit.index_op(UMIN, position, length - 1), stride))
        step(at, replace(tile.corner, offset=offset))


def _as_index(w: Walker, number: Number) -> Number:
    if number.type.kind == "f":
        return w.emit.op(Op.ConvertFToS, I32, number)
    word = number if number.type.bits == 32 else w.emit.op(Op.UConvert, U32, number)
    return word if word.type == I32 else w.emit.op(Op.Bitcast, I32, word)


def _variable(w: Walker, matrix: Instruction) -> Instruction:
    """Only a matrix in a variable can take a computed index."""
    variable = w.emit.edit.local_variable(w.emit.function, matrix.type)
    w.emit.new(Op.Store, None, variable, matrix)
    return variable


def _part(w: Walker, matrix: Instruction, at: Number) -> Instruction:
    pointer = w.emit.edit.pointer_type(StorageClass.Function, pointee_of(matrix).operands[0])
    return w.emit.new(Op.AccessChain, pointer, matrix, _unchecked(w, at.ir))


def _component(w: Walker, tile: Tile, matrix: Instruction, at: Number) -> Number:
    return w.emit.op(Op.Load, tile.element, _part(w, matrix, at))


def _unchecked(w: Walker, index: Instruction) -> Instruction:
    return w.emit.mark(UNCHECKED, index.type, index)


@contextmanager
def _counting(emit: Emitter, count: Number) -> Iterator[Number]:
    """A loop from 0 to `count`, whose body assigns to none of the kernel's variables."""
    before = emit.block
    header, body, latch, after = (emit.add_block() for _ in range(4))
    emit.end_block(Op.Branch, header)
    emit.before = header
    at = emit.op(Op.Phi, U32, emit.word(0), before)
    has_more = emit.op(Op.ULessThan, BOOL, at, count)
    emit.new(Op.LoopMerge, None, after, latch, 0)
    emit.end_block(Op.BranchConditional, has_more, body, after)
    emit.before = body
    yield at
    emit.end_block(Op.Branch, latch)
    emit.before = latch
    emit.edit.set_incoming(at.ir, latch, emit.op(Op.IAdd, U32, at, emit.word(1)).ir)
    emit.end_block(Op.Branch, header)
    emit.before = after
