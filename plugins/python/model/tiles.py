"""Moves a cooperative matrix element by element, for a tile that is not aligned as Vulkan asks.

No lane is told which elements it holds. It finds out by loading a matrix of the same type from the
numbers 0, 1, 2... with a stride of 0: by rows that gives each element's column, and by columns its
row. Those numbers are all the shared memory that this takes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from spvbuild.analysis.layouts import dtype_of
from spvbuild.ir import BuiltIn, Decoration, Instruction, Op, StorageClass
from spvbuild.ir.marks import UNCHECKED
from spvbuild.ir.names import MemorySemantics, Scope
from spvbuild.ir.operations import UMIN
from spvbuild.ir.types import length_of, pointee_of
from spvbuild_plugins.python.model import access
from spvbuild_plugins.python.model.emitter import Emitter
from spvbuild_plugins.python.model.types import BOOL, I32, U32, Type
from spvbuild_plugins.python.model.values import Number
from spvbuild_plugins.python.model.views import View, plus, times

if TYPE_CHECKING:
    from spvbuild_plugins.python.syntax.walker import Walker

_NUMBERS = "spvbuild_numbers"
_BY_ROWS, _BY_COLUMNS = 0, 1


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


def fill_numbers(emit: Emitter) -> None:
    """One invocation writes the numbers before the kernel's own code starts."""
    edit, u32 = emit.edit, emit.type(U32)
    arrays = [v for v in emit.module.variables() if v.name == _NUMBERS and v.users]
    if not arrays:
        return
    index = edit.global_variable(StorageClass.Input, u32, "local_index")
    edit.decorate(index, Decoration.BuiltIn, BuiltIn.LocalInvocationIndex)
    group, order = emit.word(Scope.Workgroup), MemorySemantics.AcquireRelease
    with emit.at(emit.entry.terminator):
        is_first = emit.op(Op.IEqual, BOOL, emit.op(Op.Load, U32, index), emit.word(0))
        order |= MemorySemantics.WorkgroupMemory
        barrier = emit.new(Op.ControlBarrier, None, group, group, emit.word(order))
    with emit.at(edit.insert_branch(barrier, is_first.ir)):
        for array in arrays:
            type = pointee_of(array).operands[0]
            dtype, pointer = dtype_of(type), edit.pointer_type(StorageClass.Workgroup, type)
            numbers = np.arange(length_of(pointee_of(array)) or 0).astype(dtype)
            for at, bits in enumerate(numbers.view(f"u{dtype[1]}").tolist()):
                place = emit.new(Op.AccessChain, pointer, array, emit.word(at))
                emit.new(Op.Store, None, place, edit.constant(type, bits))


def _for_each_component(w: Walker, tile: Tile, step: Callable[[Number, View], Any]) -> None:
    """Calls `step` with the number of each component that a lane holds, and its place."""
    emit = w.emit
    positions = [_variable(w, _positions(w, tile, order)) for order in (_BY_COLUMNS, _BY_ROWS)]
    count = emit.op(Op.CooperativeMatrixLengthKHR, U32, tile.type)
    # The minimum changes nothing, but bounds the loop for the passes.
    with _counting(emit, emit.op(UMIN, U32, count, emit.word(tile.shape[0] * tile.shape[1]))) as at:
        offset = tile.corner.offset
        for matrix, length, stride in zip(positions, tile.shape, tile.strides, strict=True):
            position = _as_index(w, _component(w, tile, matrix, at))
            offset = plus(w, offset, times(w, emit.index_op(UMIN, position, length - 1), stride))
        step(at, replace(tile.corner, offset=offset))


def _positions(w: Walker, tile: Tile, order: int) -> Instruction:
    emit, edit, element = w.emit, w.emit.edit, w.emit.type(tile.element)
    type = edit.declare(Op.TypeArray, None, element, emit.word(max(tile.shape)))
    named = (v for v in emit.module.variables() if v.name == _NUMBERS and pointee_of(v) is type)
    array = next(named, None) or edit.global_variable(StorageClass.Workgroup, type, _NUMBERS)
    pointer = edit.pointer_type(StorageClass.Workgroup, element)
    first = emit.new(Op.AccessChain, pointer, array, _unchecked(w, emit.word(0)))
    return emit.new(Op.CooperativeMatrixLoadKHR, tile.type, first, emit.word(order), emit.word(0))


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
