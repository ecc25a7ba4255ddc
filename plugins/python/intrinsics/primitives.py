"""What only our own library calls."""

from __future__ import annotations

from typing import Any

from spvbuild.ir import Glsl, Op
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


@stands_for(maths.alike)
def _alike(w: Walker, *values: Any) -> tuple[Number, ...]:
    return tuple(convert.alike(w, values, "it"))
