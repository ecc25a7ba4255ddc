"""`array[mask]`, whose length depends on the data, so that it can only be reduced."""

from __future__ import annotations

import ast
from functools import partial
from typing import Any

import numpy as np

from spvbuild_plugins.python.errors import CompileError
from spvbuild_plugins.python.model import dispatch
from spvbuild_plugins.python.model.comparisons import select
from spvbuild_plugins.python.model.convert import as_type, cast
from spvbuild_plugins.python.model.lazy_arrays import mapped
from spvbuild_plugins.python.model.lazy_indexing import Selection, axis_of
from spvbuild_plugins.python.model.promotion import python_type
from spvbuild_plugins.python.model.values import Method
from spvbuild_plugins.python.syntax.walker import Walker

_REDUCTIONS = ("sum", "mean", "min", "max")
_ADVICE = (
    "a mask selects a number of elements that depends on the data, so the result has only .sum(),"
    " .mean(), .min() and .max(); keep the shape with np.where(mask, x, 0)"
)


def _reduced(name: str, w: Walker, selection: Selection, axis: Any = None) -> Any:
    """Reduces the whole array, with a neutral value in place of each element that is left out."""
    array, mask = selection.array, selection.mask
    if axis is not None and axis_of(axis, len(array.shape) - len(mask.shape) + 1) != 0:
        raise CompileError("what a mask selects can be reduced only as a whole, or along axis 0")
    axes, type = None if axis is None else tuple(range(len(mask.shape))), array.example.type
    whole = selection.spread(w)
    neutral: Any = 0
    if name in ("min", "max"):
        w.log.check(w.call(np.any, mask), lambda: "this mask selects no element")
        ends: Any = (0, 1)
        if type.kind == "f":
            most = np.finfo(type.dtype).max if w.emit.fastmath else np.inf
            ends = (-most, most)
        elif type.kind in "iu":
            ends = (np.iinfo(type.dtype).min, np.iinfo(type.dtype).max)
        neutral = ends[name == "min"]
    kept = mapped(w, lambda on, x: select(w, on, x, as_type(w, neutral, type)), whole, array)
    if name != "mean":
        return w.call(getattr(np, name), kept, axes)
    mean = type if type.kind == "f" else python_type(w, float)
    wide = mean.like("f", max(mean.bits, 32))
    count = cast(w, wide, w.call(np.sum, whole if axis is None else mask))
    quotient = w.binary(ast.Div, w.call(np.sum, kept, axes, wide.dtype), count)
    return w.call(mean.dtype.type, quotient)


@dispatch.attribute.register(Selection)
def _attribute(w: Walker, selection: Selection, name: str) -> Method:
    if name not in _REDUCTIONS:
        raise CompileError(_ADVICE)
    return Method(partial(_reduced, name), selection)


@dispatch.function.register(Selection)
def _function(w: Walker, selection: Selection, callee: Any, args: Any, kwargs: Any) -> Any:
    name = next((each for each in _REDUCTIONS if getattr(np, each) is callee and args), "")
    return w.call(_attribute(w, selection, name), *args[1:], **kwargs)


@dispatch.operator.register(Selection)
@dispatch.iterate.register(Selection)
@dispatch.item.register(Selection)
def _refuse(w: Walker, selection: Selection, *arguments: Any) -> Any:
    raise CompileError(_ADVICE)
