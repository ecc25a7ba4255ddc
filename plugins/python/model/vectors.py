"""Vectors: construction, swizzles, indexing and reductions."""

from __future__ import annotations

import ast
import operator
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from spvbuild.ir import Op
from spvbuild_plugins.python.errors import CompileError, evaluated
from spvbuild_plugins.python.library import arrays
from spvbuild_plugins.python.model import dispatch, special_methods
from spvbuild_plugins.python.model.convert import as_stored, as_type, promote_all, typed
from spvbuild_plugins.python.model.promotion import like_operands, python_type, result_type
from spvbuild_plugins.python.model.types import Type, number_type
from spvbuild_plugins.python.model.values import (
    Items,
    Number,
    describe,
    is_static,
    kind_of,
    placeholder,
)
from spvbuild_plugins.python.model.views import View, index_of

if TYPE_CHECKING:
    from spvbuild_plugins.python.syntax.walker import Walker

_COMPONENT_NAMES = ("xyzw", "rgba")


def is_vector(value: Any) -> bool:
    """Whether the value is a vector, or a constant NumPy array of two to four numbers."""
    kind = kind_of(value)
    return isinstance(kind, Type) and kind.components > 1


def swizzle(name: str, count: int) -> list[int] | None:
    """The components that a name such as `xy` stands for; None if it is no such name."""
    for letters in _COMPONENT_NAMES:
        if len(name) <= 4 and set(name) <= set(letters):
            components = [letters.index(letter) for letter in name]
            if max(components) >= count:
                raise CompileError(
                    f"a vector of {count} has no component {letters[max(components)]}"
                )
            return components
    return None


def make(w: Walker, count: int, component: Type | None, parts: tuple[Any, ...]) -> Number:
    """Builds a vector from scalars, vectors and tuples, or broadcasts one scalar."""
    values = [each for part in parts for each in _spread(w, w.vectorized(part))] or [0]
    if len(values) not in (1, count):
        raise CompileError(f"Vec{count} takes {count} values or one, not {len(values)}")
    if component:
        return joined(
            w, [as_type(w, v, Type(component.dtype)) for v in values] * (count // len(values))
        )
    vector = joined(w, promote_all(w, values, f"Vec{count}") * (count // len(values)))
    return like_operands(w, vector, values)  # type: ignore[no-any-return]


def joined(w: Walker, components: list[Number]) -> Number:
    """Builds a vector from scalars of one type. A single scalar is returned as it is."""
    type = components[0].type._replace(components=len(components))
    return w.emit.op(Op.CompositeConstruct, type, *components) if components[1:] else components[0]


def chosen(w: Walker, vector: Number, key: Any) -> Number:
    """Extracts from a vector by an index, a slice, or a list of components."""
    components = components_for(w, vector.type, key)
    if isinstance(components, Number):
        found = w.emit.op(Op.VectorExtractDynamic, vector.type.scalar, vector, components)
    elif components[1:]:
        type = vector.type._replace(components=len(components))
        found = w.emit.op(Op.VectorShuffle, type, vector, vector, *components)
    else:
        found = w.emit.op(Op.CompositeExtract, vector.type.scalar, vector, *components)
    found.is_python = vector.is_python
    return found


@dispatch.item.register(Number)
def _item(w: Walker, value: Number, key: Any) -> Any:
    return chosen(w, value, key) if is_vector(value) else NotImplemented


@dispatch.unpack.register(Number)
def _unpack(w: Walker, value: Number, count: int | None) -> Any:
    return w.components_of(value) if is_vector(value) else NotImplemented


@dispatch.iterate.register(Number)
def _iterate(w: Walker, value: Number) -> Any:
    return (
        Items(value.type.components, partial(chosen, w, value))
        if is_vector(value)
        else NotImplemented
    )


@dispatch.updated.register(Number)
def _updated(w: Walker, vector: Number, key: Any, value: Any) -> Number:
    """A copy of the vector, with the components at `key` replaced."""
    components, type = components_for(w, vector.type, key), vector.type
    is_python = vector.is_python
    if isinstance(components, Number):
        value = as_stored(w, value, type.scalar, "this component")
        vector = w.emit.op(Op.VectorInsertDynamic, type, vector, value, components)
    else:
        for component, part in zip(components, parts_for(w, type, components, value), strict=True):
            vector = w.emit.op(Op.CompositeInsert, type, part, vector, component)
    vector.is_python = is_python
    return vector


def parts_for(w: Walker, type: Type, components: list[int], value: Any) -> list[Number]:
    """Converts a value to one scalar for each of the components that it is assigned to."""
    if len(set(components)) < len(components):
        raise CompileError("one component is assigned twice")
    return w.components_of(
        as_stored(w, value, Type(type.dtype, len(components)), "this part of the vector")
    )


def components_for(w: Walker, type: Type, key: Any) -> Any:
    """The components that a key selects: a list, or a run-time `Number`."""
    if isinstance(key, list):
        return key
    if isinstance(key, slice):
        if not is_static(key) or not (
            components := evaluated(operator.getitem, range(type.components), key)
        ):
            raise CompileError(
                "a vector's slice needs constant bounds, with a component between them"
            )
        return list(components)
    component = index_of(w, key, type.components)
    if isinstance(component, int) and not 0 <= component < type.components:
        raise CompileError(f"a {type} has no component {key}")
    return [component] if isinstance(component, int) else component


def sum_type(w: Walker, type: Type) -> Type:
    """The type of a sum. As in NumPy, narrow integers widen, here to Python's `int`."""
    kind = "i" if type.kind == "b" else type.kind
    return type.like(kind, type.bits if kind == "f" else max(type.bits, python_type(w, int).bits))


def total(w: Walker, vector: Any) -> Any:
    """The sum of a vector's components."""
    vector = typed(w, vector, "sum")
    return _added(w, as_type(w, vector, sum_type(w, vector.type)))


def dot(w: Walker, a: Any, b: Any) -> Any:
    """The dot product of two vectors or rows."""
    if not all(is_vector(each) or _is_row(each) for each in (a, b)):
        raise CompileError(
            f"dot takes two vectors or two rows, not {describe(a)} and {describe(b)}; write a loop"
        )
    type = result_type(w, [_like_component(a), _like_component(b)])
    wide = type.like("f", 32) if type.kind == "f" and type.bits == 16 else type  # As NumPy does.
    if type.kind == "b":
        raise CompileError("dot is not defined for bool; count with int(...), or use & and .any()")
    if is_vector(a) and is_vector(b):
        components = (
            as_type(w, v, wide._replace(components=v.type.components))
            for v in promote_all(w, (a, b), "dot")
        )
        products = w.binary(ast.Mult, *components)
    else:
        products = w.call(arrays.dot, a, b, w.emit.constant(wide, 0))
    return as_type(w, _added(w, products), type.scalar)


def _is_row(value: Any) -> bool:
    if isinstance(value, View):
        return len(value.axes) == 1 and isinstance(value.element, Type)
    return isinstance(value, np.ndarray) and value.ndim == 1 and bool(number_type(value.dtype))


def _like_component(value: Any) -> Any:
    if isinstance(value, View):
        return placeholder(value.element)  # type: ignore[arg-type]
    is_number = isinstance(value, Number)
    return placeholder(value.type.scalar, value.is_python) if is_number else value.dtype.type(0)


def _added(w: Walker, vector: Number) -> Any:
    if vector.type.kind == "f" and vector.type.bits == 16:  # As NumPy does.
        return as_type(
            w, _added(w, as_type(w, vector, vector.type.like("f", 32))), vector.type.scalar
        )
    return reduce(lambda a, b: w.binary(ast.Add, a, b), w.components_of(vector))


def _spread(w: Walker, part: Any) -> list[Any]:
    special_methods.require_unconverted(part, "a vector")
    if isinstance(part, tuple):
        return [each for inner in part for each in _spread(w, inner)]
    if not is_vector(part):
        return [part]
    return w.components_of(part) if isinstance(part, Number) else list(part)
