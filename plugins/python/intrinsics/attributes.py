"""The attributes and methods of numbers, vectors and arrays."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from spvbuild.errors import suggestion
from spvbuild.ir import Op, StorageClass
from spvbuild.lang import popcount
from spvbuild_plugins.python.errors import CompileError
from spvbuild_plugins.python.intrinsics.allocation import count_local
from spvbuild_plugins.python.intrinsics.numeric import bitcast
from spvbuild_plugins.python.intrinsics.registry import implements
from spvbuild_plugins.python.library import arrays, primitives
from spvbuild_plugins.python.model import access, dispatch, vectors
from spvbuild_plugins.python.model.assignment import assign_to
from spvbuild_plugins.python.model.comparisons import compare
from spvbuild_plugins.python.model.convert import as_type, cast, typed
from spvbuild_plugins.python.model.promotion import like_operands, python_type
from spvbuild_plugins.python.model.types import BOOL, Element, Type, element_of, size_of
from spvbuild_plugins.python.model.values import Method, Number, Weak, as_python, describe, kind_of
from spvbuild_plugins.python.model.views import Axis, View, component_of, field, times
from spvbuild_plugins.python.syntax.walker import Walker

BY_A_LOOP = "argmax argmin cumsum ndindex prod product sort sorted std var"
"""What NumPy's users ask for, and a kernel has to spell out."""


@dispatch.attribute.register(np.ndarray, np.generic, int, float)
def _attribute_of_constant(w: Walker, owner: Any, name: str) -> Any:
    if isinstance(owner, np.ndarray) and name in _REDUCTIONS:
        return _REDUCTIONS[name](w, owner)
    is_library = kind_of(owner) and not hasattr(owner, name)
    return _attribute(w, owner, name) if is_library else NotImplemented


@dispatch.attribute.register(Number, Weak, View)
def _attribute(w: Walker, owner: Any, name: str) -> Any:
    if isinstance(owner, View) and name in (getattr(owner.element, "names", None) or ()):
        return field(w, owner, name)
    if access.is_number(owner) and not owner.held:
        components = (
            vectors.swizzle(name, owner.element.components)
            if owner.element.components > 1
            else None
        )
        if components and not components[1:]:
            return component_of(owner, components[0])
    owner = w.read(owner)
    if isinstance(owner, View) and name in _OF_NUMBERS and name not in _OF_ARRAYS:
        owner = w.vectorized(owner)
    if kind_of(owner):
        owner = like_operands(w, typed(w, owner, name), [owner])
        if vectors.is_vector(owner) and (
            components := vectors.swizzle(name, owner.type.components)
        ):
            return vectors.chosen(w, owner, components)
    known = _OF_ARRAYS if isinstance(owner, View) else _OF_NUMBERS
    if name not in known:
        fields = getattr(getattr(owner, "element", None), "names", None) or ()
        needs_loop = name in _OF_NUMBERS or name in BY_A_LOOP.split()
        hint = "; write a loop" if needs_loop else suggestion(name, fields or known)
        raise CompileError(f"in a kernel, {describe(owner)} has no {name!r}{hint}")
    return known[name](w, owner)


def _method(intrinsic: Callable[..., Any]) -> Callable[[Walker, Any], Method]:
    return lambda w, owner: Method(intrinsic, owner)


def _reduction(function: Any, combine: Any) -> Callable[[Walker, Any], Method]:
    @implements(function)
    def reduced(w: Walker, values: Any) -> Any:
        if isinstance(values := access.reducible(w, values), View):
            start = {np.logical_and: True, np.logical_or: False}.get(combine)
            first = w.call(arrays.first_of, values) if start is None else start
            values = w.call(arrays.reduced, values, first, combine)
        components = w.components_of(typed(w, values, function.__name__))
        if combine in (np.logical_and, np.logical_or):
            components = [as_type(w, component, BOOL) for component in components]
        return reduce(partial(w.call, combine), components)

    return _method(reduced)


@implements(np.sum)
def _sum(w: Walker, values: Any) -> Any:
    values = access.reducible(w, values)
    if not isinstance(values, View) or not isinstance(values.element, Type):
        return vectors.total(w, values)
    type = vectors.sum_type(w, values.element)
    if type.kind == "f":
        return as_type(w, _float_sum(w, values, type), type.scalar)
    zero = w.emit.constant(type, 0)
    return vectors.total(w, w.call(arrays.reduced, values, zero, np.add))


@implements(np.mean)
def _mean(w: Walker, values: Any) -> Any:
    values = access.reducible(w, values)
    is_array = isinstance(values, View) and isinstance(values.element, Type)
    element = values.element if is_array else typed(w, values, "mean").type
    bits = element.bits if element.kind == "f" else max(element.bits, python_type(w, float).bits)
    total = _float_sum(w, values, type := element.scalar.like("f", bits))
    count = reduce(partial(times, w), values.shape if is_array else (), element.components)
    return as_type(w, w.binary(ast.Div, total, cast(w, total.type, count)), type)


def _float_sum(w: Walker, values: Any, type: Type) -> Any:
    """The sum of an array or a vector, in 32 bits at least, as NumPy sums `f16`."""
    pair = w.emit.constant(type.like("f", max(type.bits, 32))._replace(components=2), 0)
    if isinstance(values, View):
        return w.components_of(w.call(arrays.reduced, values, pair, primitives.accumulate))[0]
    return w.components_of(w.call(primitives.accumulate, pair, values))[0]


def _transposed(w: Walker, array: View) -> View:
    if getattr(array.element, "components", 1) > 1:
        raise CompileError(
            "an array of vectors has no .T, as NumPy's would move the components too"
        )
    return replace(array, axes=array.axes[::-1])


def _as_type(w: Walker, number: Number, type: Any) -> Any:
    if not isinstance(wanted := element_of(type, w.options.types), Type):
        raise CompileError(f"astype takes a type, not {describe(type)}")
    return cast(w, python_type(w, type) if type is int or type is float else wanted.scalar, number)


def _copy(w: Walker, original: View) -> View:
    """`array.copy()`, which is made in local memory."""
    if not all(isinstance(length, int) and length for length in original.shape):
        raise CompileError("only an array of known length can be copied; use spv.local and a loop")
    count_local(w, math.prod(original.shape) * size_of(original.element))
    count = w.emit.word(math.prod(original.shape))
    copy = access.new_array(w, StorageClass.Function, original.element, original.shape, count)
    assign_to(w, copy, original)
    return copy


def _view(w: Walker, array: View, type: Any) -> View:
    """`array.view(type)`, whose last axis keeps as many whole elements as fit."""
    new, old = element_of(type, w.options.types), array.element
    if new is None:
        raise CompileError(f"view takes a type, not {describe(type)}")
    if not array.axes or array.axes[-1].stride != 1 or array.path or array.within or array.held:
        raise CompileError("only an array whose last axis is contiguous has a view as another type")
    *outer, last = array.axes
    common = math.gcd(size_of(old), size_of(new))
    grows, shrinks = size_of(old) // common, size_of(new) // common

    def scaled(count: Any, must_divide: bool = False) -> Any:
        count = times(w, count if isinstance(count, int) else w.emit.index(count), grows)
        if must_divide and shrinks > 1:
            is_whole = compare(w, ast.Eq, w.binary(ast.Mod, count, shrinks), 0)
            w.log.check(is_whole, lambda: f"this view does not start at a whole {new}")
        return w.binary(ast.FloorDiv, count, shrinks) if shrinks > 1 else count

    part = f"{last.part or '{}'} viewed as {new if isinstance(new, Type) else 'structs'}"
    if array.storage.is_buffer:
        storage = w.memory.buffer(array.storage.name, array.storage.key, new)  # type: ignore[arg-type]
        axes = [axis._replace(stride=scaled(axis.stride, True)) for axis in outer]
        axes.append(Axis(scaled(last.length), 1, part))
        return replace(
            array, storage=storage, element=new, axes=(*axes,), offset=scaled(array.offset, True)
        )
    held = _held(array, new, shrinks if grows == 1 else 0)
    return replace(
        array, element=new, held=held, axes=(*outer, Axis(scaled(last.length), shrinks, part))
    )


def _held(array: View, new: Element, count: int) -> Type:
    """Only a buffer can have two variables. Elsewhere, `count` elements are read and joined."""
    old = array.element
    if isinstance(old, Type) and isinstance(new, Type) and array.storage.literals is None:
        are_plain = all(type.kind != "b" and not type.is_bf16 for type in (old, new))
        if are_plain and 1 <= count <= (4 if old.components == 1 else 1):
            return old
    raise CompileError(
        f"outside a buffer, {old} can be viewed only as a type of one to four times its size;"
        " use spv.bitcast on each element"
    )


def _dtype(array: View) -> Any:
    return array.element.dtype if isinstance(array.element, Type) else array.element


_REDUCTIONS: dict[str, Callable[[Walker, Any], Any]] = {
    "sum": _method(_sum),
    "mean": _method(_mean),
    "dot": _method(vectors.dot),
    "min": _reduction(np.min, np.minimum),
    "max": _reduction(np.max, np.maximum),
    "any": _reduction(np.any, np.logical_or),
    "all": _reduction(np.all, np.logical_and),
}
_OF_NUMBERS: dict[str, Callable[[Walker, Any], Any]] = {
    "dtype": lambda w, number: number.type.dtype,
    "itemsize": lambda w, number: number.type.dtype.itemsize,
    "size": lambda w, number: number.type.components,
    "shape": lambda w, number: (number.type.components,) * (number.type.components > 1),
    "ndim": lambda w, number: int(number.type.components > 1),
    "astype": _method(_as_type),
    "view": _method(bitcast),
    "copy": _method(lambda w, number: w.emit.op(Op.CopyObject, number.type, number)),
    "clip": _method(lambda w, number, min=None, max=None: w.call(np.clip, number, min, max)),
    "bit_count": _method(lambda w, n: w.call(int, w.call(popcount, w.call(abs, n)))),
    **_REDUCTIONS,
}
_OF_ARRAYS: dict[str, Callable[[Walker, Any], Any]] = {
    "dtype": lambda w, array: _dtype(array),
    "itemsize": lambda w, array: _dtype(array).itemsize,
    "size": lambda w, array: as_python(reduce(partial(times, w), array.shape, 1)),
    "shape": lambda w, array: tuple(map(as_python, array.shape)),
    "ndim": lambda w, array: len(array.axes),
    "T": _transposed,
    "view": _method(_view),
    "copy": _method(_copy),
    "fill": _method(lambda w, array, value: assign_to(w, array, value)),
    **_REDUCTIONS,
}
