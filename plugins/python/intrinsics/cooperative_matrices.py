"""Cooperative matrices. A tile that is not aligned as Vulkan requires moves element by element."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, NamedTuple

from spvbuild import lang
from spvbuild.artifact.function import matrix_feature, product_feature
from spvbuild.ir import Instruction, Op, StorageClass
from spvbuild.ir.intrinsics import POSITIONS, UNCHECKED
from spvbuild.ir.names import Scope
from spvbuild.ir.operations import UMIN
from spvbuild.ir.types import pointee_of
from spvbuild_plugins.python.errors import CompileError
from spvbuild_plugins.python.intrinsics.registry import implements
from spvbuild_plugins.python.model import access
from spvbuild_plugins.python.model.comparisons import compare
from spvbuild_plugins.python.model.convert import as_stored, as_type
from spvbuild_plugins.python.model.emitter import Emitter
from spvbuild_plugins.python.model.types import BOOL, I32, U32, Type, element_of
from spvbuild_plugins.python.model.uniformity import ConvergentOperation
from spvbuild_plugins.python.model.values import Dynamic, Node, Number, Opaque, describe
from spvbuild_plugins.python.model.views import Limit, View, index_of, indexed, plus, times
from spvbuild_plugins.python.syntax.walker import Walker

if TYPE_CHECKING:
    from spvbuild_plugins.python.syntax.walker import Walker

_USES = ("a", "b", "accumulator")
_MAX_ALIGNMENT = 16


@dataclass(eq=False, slots=True)
class CooperativeMatrix(Dynamic):
    """A matrix whose elements are spread over the lanes of a subgroup."""

    ir: Instruction
    element: Type
    shape: tuple[int, int]
    use: str

    def describe(self) -> str:
        return f"a {self.shape[0]}x{self.shape[1]} matrix of {self.element} as {self.use}"

    def flatten(self) -> Node:
        key = (self.element, self.shape, self.use)
        return Node([Opaque(self.ir)], key, lambda parts: CooperativeMatrix(parts[0].ir, *key))


@implements(lang.matrix_fill)
def _fill(
    w: Walker, element: Any, shape: Any, value: Any, use: Any = "accumulator"
) -> CooperativeMatrix:
    component = element_of(element, w.options.types)
    type = _type(w, component, shape, use)
    assert isinstance(component, Type)
    made = _convergent(
        w, Op.CompositeConstruct, type, as_stored(w, value, component, "this matrix")
    )
    return CooperativeMatrix(made, component, shape, use)


@implements(lang.matrix_load)
def _load(w: Walker, array: Any, corner: Any, shape: Any, use: Any) -> CooperativeMatrix:
    type = _type(w, _element(array), shape, use)
    tile = _tile(w, array, corner, shape, type)
    matrix = partial(CooperativeMatrix, element=array.element, shape=shape, use=use)
    return w.conditional(  # type: ignore[no-any-return]
        _is_aligned(w, tile),
        lambda: matrix(w.emit.new(Op.CooperativeMatrixLoadKHR, type, *_layout(w, tile))),
        lambda: matrix(_gather(w, tile)),
    )


@implements(lang.matrix_store)
def _store(w: Walker, array: Any, corner: Any, matrix: Any) -> None:
    if not isinstance(matrix, CooperativeMatrix) or matrix.element != _element(array):
        raise CompileError(
            f"{describe(array)} cannot hold {describe(matrix)}; their types must agree"
        )
    tile = _tile(w, array, corner, matrix.shape, matrix.ir.type)

    def store_whole() -> None:
        pointer, *layout = _layout(w, tile)
        w.emit.new(Op.CooperativeMatrixStoreKHR, None, pointer, matrix.ir, *layout)

    w.branch(_is_aligned(w, tile), store_whole, partial(_scatter, w, tile, matrix.ir))


@implements(lang.matrix_multiply_add)
def _multiply_add(w: Walker, a: Any, b: Any, accumulator: Any) -> CooperativeMatrix:
    three = (a, b, accumulator)
    if tuple(getattr(each, "use", None) for each in three) != _USES or (
        (a.shape[0], b.shape[1]) != accumulator.shape or a.shape[1] != b.shape[0]
    ):
        raise CompileError(
            "matrix_multiply_add takes m x k as a, k x n as b and m x n as accumulator,"
            f" not {', '.join(map(describe, three))}"
        )
    dtypes = [each.element.dtype.str[1:] for each in three]
    w.findings.matrices[product_feature(a.shape[0], b.shape[1], a.shape[1], *dtypes)] = None
    signs = sum(
        1 << at for at, each in enumerate((*three, accumulator)) if each.element.kind == "i"
    )
    operands = [*(each.ir for each in three), *[signs] * bool(signs)]
    made = _convergent(w, Op.CooperativeMatrixMulAddKHR, accumulator.ir.type, *operands)
    return replace(accumulator, ir=made)  # type: ignore[no-any-return]


def _convergent(w: Walker, op: int, type: Instruction | None, *operands: Any) -> Instruction:
    made = w.emit.new(op, type, *operands)
    w.uniformity.require(ConvergentOperation(made, "this matrix operation", True, w.locations()))
    return made


def _type(w: Walker, element: Any, shape: Any, use: Any) -> Instruction:
    w.invocations.require_workgroup("a cooperative matrix")
    if (
        not isinstance(element, Type)
        or element.components > 1
        or element.kind == "b"
        or element.is_bf16
    ):
        raise CompileError("a cooperative matrix holds integers, f16, f32 or f64")
    is_pair = isinstance(shape, tuple) and len(shape) == 2
    if not is_pair or not all(type(length) is int and 0 < length <= 256 for length in shape):
        raise CompileError("a matrix's shape is two constants, as in (16, 16)")
    if not isinstance(use, str) or use not in _USES:
        raise CompileError(f'use is "a", "b" or "accumulator", not {describe(use)}')
    w.findings.matrices[matrix_feature(use, shape[0], shape[1], element.dtype.str[1:])] = None
    numbers = map(w.emit.word, (Scope.Subgroup, *shape, _USES.index(use)))
    return w.emit.edit.declare(Op.TypeCooperativeMatrixKHR, None, w.emit.type(element), *numbers)


def _element(array: Any) -> Any:
    is_plain = isinstance(array, View) and not (array.path or array.within or array.held)
    spaces = (StorageClass.StorageBuffer, StorageClass.Workgroup)
    if not is_plain or len(array.axes) != 2 or array.storage.space not in spaces:
        raise CompileError(
            f"a cooperative matrix needs a 2-D parameter or shared array, not {describe(array)}"
        )
    if array.storage.floats_are_bits:
        raise CompileError("an array of matrices cannot also have atomics on floats; use another")
    return array.element


def _tile(w: Walker, array: View, corner: Any, shape: tuple[int, int], type: Instruction) -> Tile:
    if not isinstance(corner, tuple) or len(corner) != 2:
        raise CompileError(f"a tile takes a (row, column) corner, not {describe(corner)}")
    first = [index_of(w, at, axis.length) for at, axis in zip(corner, array.axes, strict=True)]
    place = indexed(w, array, tuple(first))
    last = [
        Limit(plus(w, as_type(w, at, I32), length - 1), axis.length, axis.part)
        for at, length, axis in zip(first, shape, array.axes, strict=True)
    ]
    # The subgroup must reach this place. It then takes one path, as it agrees on the tile.
    _convergent(w, Op.CooperativeMatrixLengthKHR, w.emit.type(U32), type)
    strides = tuple(axis.stride for axis in array.axes)
    return Tile(
        replace(place, limits=(*place.limits, *last)), strides, shape, type, _element(array)
    )


def _is_aligned(w: Walker, tile: Tile) -> Any:
    """Whether one instruction may move the tile: its lines are contiguous, aligned and in order."""
    if 1 not in tile.strides:
        return False
    by_columns = tile.strides[1] != 1
    stride, line = tile.strides[by_columns], tile.shape[not by_columns]
    step = min(_MAX_ALIGNMENT // tile.element.dtype.itemsize, line)
    tests = [
        compare(w, ast.Gt, stride, 0),
        *(compare(w, ast.Eq, w.binary(ast.Mod, v, step), 0) for v in (tile.corner.offset, stride)),
    ]
    if not all(test for test in tests if not isinstance(test, Number)):
        return False
    return reduce(partial(w.binary, ast.BitAnd), tests)


def _layout(w: Walker, tile: Tile) -> list[Any]:
    """The pointer, the layout and the stride."""
    by_columns = int(tile.strides[1] != 1)
    stride = w.emit.index(tile.strides[by_columns])
    return [access.pointer(w, tile.corner), w.emit.word(by_columns), stride]


class Tile(NamedTuple):
    """The location of a cooperative matrix in an array."""

    corner: View
    """The first element, with the limits of the whole tile."""
    strides: tuple[Any, ...]
    shape: tuple[int, int]
    type: Instruction
    element: Type


def _gather(w: Walker, tile: Tile) -> Instruction:
    matrix = _variable(w, w.emit.edit.zero(tile.type))
    _for_each_component(
        w,
        tile,
        lambda at, place: w.emit.new(Op.Store, None, _part(w, matrix, at), access.load(w, place)),
    )
    return w.emit.new(Op.Load, tile.type, matrix)


def _scatter(w: Walker, tile: Tile, value: Instruction) -> None:
    matrix = _variable(w, value)
    _for_each_component(
        w, tile, lambda at, place: access.store(w, place, _component(w, tile, matrix, at))
    )


def _for_each_component(w: Walker, tile: Tile, step: Callable[[Number, View], Any]) -> None:
    """Calls `step` with the number of each component that a lane holds, and its place."""
    emit = w.emit
    positions = [
        _variable(w, emit.intrinsic(POSITIONS, tile.type, emit.word(axis))) for axis in (0, 1)
    ]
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
    return w.emit.new(Op.AccessChain, pointer, matrix, w.emit.intrinsic(UNCHECKED, at.ir.type, at))


def _component(w: Walker, tile: Tile, matrix: Instruction, at: Number) -> Number:
    return w.emit.op(Op.Load, tile.element, _part(w, matrix, at))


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
