"""Cooperative matrices."""

from __future__ import annotations

import ast
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

from spvbuild import lang
from spvbuild.artifact.function import matrix_feature, product_feature
from spvbuild.ir import Instruction, Op, StorageClass
from spvbuild.ir.names import Scope
from spvbuild_plugins.python.errors import CompileError
from spvbuild_plugins.python.intrinsics.table import stands_for
from spvbuild_plugins.python.model import access
from spvbuild_plugins.python.model.comparisons import compare
from spvbuild_plugins.python.model.convert import as_stored, as_type
from spvbuild_plugins.python.model.tiles import Tile, gather, scatter
from spvbuild_plugins.python.model.types import I32, U32, Type, element_of
from spvbuild_plugins.python.model.uniformity import Meeting
from spvbuild_plugins.python.model.values import Dynamic, Node, Number, Opaque, describe
from spvbuild_plugins.python.model.views import Limit, View, index_of, indexed, plus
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


@stands_for(lang.matrix_fill)
def _fill(
    w: Walker, element: Any, shape: Any, value: Any, use: Any = "accumulator"
) -> CooperativeMatrix:
    lane = element_of(element, w.choices.types)
    type = _type(w, lane, shape, use)
    assert isinstance(lane, Type)
    made = _together(w, Op.CompositeConstruct, type, as_stored(w, value, lane, "this matrix"))
    return CooperativeMatrix(made, lane, shape, use)


@stands_for(lang.matrix_load)
def _load(w: Walker, array: Any, corner: Any, shape: Any, use: Any) -> CooperativeMatrix:
    type = _type(w, _element(array), shape, use)
    tile = _tile(w, array, corner, shape, type)
    matrix = partial(CooperativeMatrix, element=array.element, shape=shape, use=use)
    return w.either(  # type: ignore[no-any-return]
        _is_aligned(w, tile),
        lambda: matrix(w.emit.new(Op.CooperativeMatrixLoadKHR, type, *_layout(w, tile))),
        lambda: matrix(gather(w, tile)),
    )


@stands_for(lang.matrix_store)
def _store(w: Walker, array: Any, corner: Any, matrix: Any) -> None:
    if not isinstance(matrix, CooperativeMatrix) or matrix.element != _element(array):
        raise CompileError(
            f"{describe(array)} cannot hold {describe(matrix)}; their types must agree"
        )
    tile = _tile(w, array, corner, matrix.shape, matrix.ir.type)

    def store_whole() -> None:
        pointer, *layout = _layout(w, tile)
        w.emit.new(Op.CooperativeMatrixStoreKHR, None, pointer, matrix.ir, *layout)

    w.branch(_is_aligned(w, tile), store_whole, partial(scatter, w, tile, matrix.ir))


@stands_for(lang.matrix_multiply_add)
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
    made = _together(w, Op.CooperativeMatrixMulAddKHR, accumulator.ir.type, *operands)
    return replace(accumulator, ir=made)  # type: ignore[no-any-return]


def _together(w: Walker, op: int, type: Instruction | None, *operands: Any) -> Instruction:
    made = w.emit.new(op, type, *operands)
    w.uniformity.require(Meeting(made, "this matrix operation", True, w.places()))
    return made


def _type(w: Walker, element: Any, shape: Any, use: Any) -> Instruction:
    w.invocations.require_workgroup("a cooperative matrix")
    if not isinstance(element, Type) or element.lanes > 1 or element.kind == "b" or element.is_bf16:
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
            f"a matrix lies in a 2-D parameter or shared array, not in {describe(array)}"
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
    _together(w, Op.CooperativeMatrixLengthKHR, w.emit.type(U32), type)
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
