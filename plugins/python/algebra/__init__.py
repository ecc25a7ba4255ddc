"""Small matrices, `np.linalg` and complex numbers.

This module only notices that a kernel uses one of them. The rest is imported when it does.
"""

from __future__ import annotations

import ast
import cmath
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from spvbuild_plugins.python.intrinsics import registry
from spvbuild_plugins.python.model import dispatch, vectors
from spvbuild_plugins.python.model.compounds import (
    Complex,
    ComplexArray,
    Matrix,
    is_complex,
    is_constant_matrix,
    is_matrix_shape,
)
from spvbuild_plugins.python.model.lazy_arrays import LazyArray, rank_of
from spvbuild_plugins.python.model.types import Compound, Type
from spvbuild_plugins.python.model.values import Number
from spvbuild_plugins.python.model.views import View

if TYPE_CHECKING:
    from spvbuild_plugins.python.syntax.walker import Walker

_FUNCTIONS = {
    "construction": {
        np: "array asarray column_stack diag diagonal empty empty_like eye full full_like identity"
        " ones ones_like stack transpose tril triu vstack zeros zeros_like"
    },
    "linalg": {
        np: "cross inner outer trace vdot",
        np.linalg: "cross det eigh eigvalsh inv matrix_power norm outer solve svd svdvals trace",
    },
    "complex_numbers": {
        np: "angle conj imag real",
        cmath: "acos acosh asin asinh atan atanh cos cosh exp isfinite isinf isnan log log10 phase"
        " polar rect sin sinh sqrt tan tanh",
    },
}
"""For each module, the functions that it implements."""
_COMPLEX = (Complex, complex, np.complexfloating)


def _later(module: str, name: str) -> Callable[..., Any]:
    return lambda *args: getattr(import_module(f"{__name__}.{module}"), name)(*args)


def is_matrix(value: Any) -> bool:
    """Whether the value is a matrix, or an array of scalars that can be read as one."""
    if isinstance(value, View):
        is_of_scalars = isinstance(value.element, Type) and value.element.components == 1
        return is_of_scalars and is_matrix_shape(value.shape)
    if isinstance(value, LazyArray):
        return is_matrix_shape(value.shape)
    return isinstance(value, Matrix) or is_constant_matrix(value)


def is_complex_array(value: Any) -> bool:
    """Whether the value has axes and holds complex numbers."""
    if isinstance(value, View):
        return bool(value.axes) and isinstance(value.element, Compound) and not value.element.shape
    is_constant = isinstance(value, np.ndarray) and value.ndim > 0 and value.dtype.kind == "c"
    return is_constant or isinstance(value, ComplexArray)


def are_complex_arrays(values: Sequence[Any]) -> bool:
    """Whether an operation on these values is both complex and on whole arrays."""
    is_broadcast = any(map(is_complex, values)) and any(map(rank_of, values))
    return is_broadcast or any(map(is_complex_array, values))


@dispatch.operator.register(Matrix, View, np.ndarray, first=True)
def _operator(w: Walker, value: Any, op: type[ast.AST], operands: Any) -> Any:
    return _later("matrices", "operator")(w, op, operands) if is_matrix(value) else NotImplemented


@dispatch.operator.register(*_COMPLEX, ComplexArray, View, np.ndarray, first=True)
def _complex_operator(w: Walker, value: Any, op: type[ast.AST], operands: Any) -> Any:
    module = _complex_module(value, operands)
    return _later(module, "operator")(w, value, op, operands) if module else NotImplemented


@dispatch.function.register(*_COMPLEX, ComplexArray, View, np.ndarray, first=True)
def _complex_function(w: Walker, value: Any, callee: Any, args: Any, kwargs: Any) -> Any:
    module = _complex_module(value, args)
    return _later(module, "function")(w, value, callee, args, kwargs) if module else NotImplemented


def _complex_module(value: Any, operands: Sequence[Any]) -> str:
    if are_complex_arrays(operands):
        return "complex_arrays"
    return "complex_numbers" if is_complex(value) else ""


@dispatch.function.register(Matrix, View, np.ndarray, first=True)
def _function(w: Walker, value: Any, *call: Any) -> Any:
    return _later("matrices", "function")(w, value, *call) if is_matrix(value) else NotImplemented


@dispatch.attribute.register(Matrix, ComplexArray, View, np.ndarray, first=True)
def _attribute(w: Walker, value: Any, name: str) -> Any:
    if isinstance(value, View) and isinstance(value.element, Compound):
        return _later("elements", "attribute")(w, value, name)
    if is_complex_array(value):
        return _later("complex_arrays", "attribute")(w, value, name)
    if isinstance(value, View) and value.within and set(name) <= set("xyzw"):  # A matrix's row.
        row = w.vectorized(value)
        return dispatch.attribute(w, row, name) if vectors.is_vector(row) else NotImplemented
    is_ours = isinstance(value, Matrix) or (name in _METHODS and is_matrix(value))
    is_copy = name in ("copy", "astype") and is_constant_matrix(value)
    return _later("matrices", "attribute")(w, value, name) if is_ours or is_copy else NotImplemented


_METHODS = ("diagonal", "dot", "trace", "transpose")
"""The methods of a matrix that an array of its shape has too."""


@dispatch.attribute.register(Number, first=True)
def _attribute_of_real(w: Walker, value: Number, name: str) -> Any:
    if name == "T" and value.type.components > 1:
        return value
    is_ours = name in ("real", "imag", "conj", "conjugate")
    return _later("complex_numbers", "attribute")(w, value, name) if is_ours else NotImplemented


@dispatch.item.register(Number, first=True)
def _with_new_axis(w: Walker, value: Number, key: Any) -> Any:
    has_new_axis = isinstance(key, tuple) and any(each is None for each in key)
    return _later("matrices", "with_new_axis")(w, value, key) if has_new_axis else NotImplemented


dispatch.item.register(Matrix)(_later("matrices", "item"))
dispatch.updated.register(Matrix)(_later("matrices", "updated"))
dispatch.in_place.register(Matrix)(_later("matrices", "in_place"))
dispatch.iterate.register(Matrix)(_later("matrices", "iterate"))
dispatch.unpack.register(Matrix)(_later("matrices", "unpack"))
dispatch.item.register(ComplexArray)(_later("complex_arrays", "item"))
dispatch.iterate.register(ComplexArray)(_later("complex_arrays", "iterate"))
dispatch.in_place.register(ComplexArray)(_later("complex_arrays", "in_place"))
dispatch.attribute.register(*_COMPLEX)(_later("complex_numbers", "attribute"))

construct = _later("elements", "construct")
"""`(w, type, args)`: a call of a type such as `Mat3[f32]` or `np.complex64`."""
load = _later("elements", "load")
store = _later("elements", "store")
store_complex_array = _later("complex_arrays", "store")
chosen = _later("elements", "chosen")
update = _later("elements", "update")
converted = _later("elements", "converted")

registry.implemented_in(f"{__name__}.complex_numbers", complex)
for _module, _owners in _FUNCTIONS.items():
    _callables = [getattr(owner, n) for owner, names in _owners.items() for n in names.split()]
    registry.implemented_in(f"{__name__}.{_module}", *_callables)
