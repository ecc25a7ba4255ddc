"""What only our own library calls."""

from __future__ import annotations

import ast
from typing import Any

from spvbuild.ir import Decoration, Glsl, Op
from spvbuild.ir.marks import ACCUMULATE, MULTIPLY_ADD
from spvbuild.ir.operations import glsl
from spvbuild.lang import maths
from spvbuild_plugins.python.intrinsics.table import stands_for
from spvbuild_plugins.python.library import primitives
from spvbuild_plugins.python.model import convert
from spvbuild_plugins.python.model.types import element_of
from spvbuild_plugins.python.model.values import Number
from spvbuild_plugins.python.syntax.walker import Walker


def primitive(w: Walker, name: str, *operands: Number, type: Any = None) -> Number:
    operation = getattr(Op, name, None) or glsl(getattr(Glsl, name))
    result: Any = element_of(type, {}) or operands[0].type
    return w.emit.op(operation, result, *operands)


@stands_for(primitives.is_fast)
def _is_fast(w: Walker) -> bool:
    return w.emit.fastmath


@stands_for(primitives.accumulate)
def _accumulate(w: Walker, pair: Number, value: Any) -> Number:
    for lane in w.lanes_of(convert.typed(w, value, "sum")):
        pair = _step_of_a_sum(w, ACCUMULATE, pair, convert.cast(w, pair.type.lane, lane))
    return pair


@stands_for(primitives.multiply_add)
def _multiply_add(w: Walker, total: Number, a: Number, b: Number) -> Any:
    if total.type.kind != "f" or w.emit.fastmath or max(a.type.lanes, b.type.lanes) > 1:
        return w.binary(ast.Add, total, w.binary(ast.Mult, a, b))
    return _step_of_a_sum(w, MULTIPLY_ADD, total, a, b)


def _step_of_a_sum(w: Walker, kind: int, total: Number, *terms: Number) -> Number:
    mark = w.emit.mark(kind, total.ir.type, total, *terms)
    if not w.emit.fastmath:
        w.emit.edit.decorate(mark, Decoration.NoContraction)
    return Number(mark, total.type)


@stands_for(maths.alike)
def _alike(w: Walker, *values: Any) -> tuple[Number, ...]:
    return tuple(convert.alike(w, values, "it"))
