"""Augmented assignment to memory. Its store is marked, so that `races` can make it atomic."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, Any

from spvbuild.ir import StorageClass
from spvbuild.ir.intrinsics import BY_TRUTH_TABLE
from spvbuild_plugins.python.library import arrays
from spvbuild_plugins.python.model import access, vectors
from spvbuild_plugins.python.model.assignment import assign_to
from spvbuild_plugins.python.model.convert import as_type
from spvbuild_plugins.python.model.operators import BINARY
from spvbuild_plugins.python.model.types import Type, promoted
from spvbuild_plugins.python.model.values import Method, Number, kind_of
from spvbuild_plugins.python.model.views import View, indexed

if TYPE_CHECKING:
    from spvbuild_plugins.python.syntax.walker import Walker

_SEEN_BY_OTHERS = (StorageClass.StorageBuffer, StorageClass.Workgroup)
_ON_INTEGERS = ("+", "-", "*", "|", "&", "^", "<<")
_OPERATORS = {"f": ("+", "-", "*", "/"), "i": _ON_INTEGERS, "u": _ON_INTEGERS, "b": _ON_INTEGERS}
"""For each kind of element, those whose updates can be atomic."""


def store_update(w: Walker, places: list[View], new: Any, op: type, term: Any) -> None:
    """Stores `new`, the old value combined with `term`, in one element or in some of its lanes."""
    element: Any = places[0].element
    type = Type(element.dtype, element.lanes * len(places))
    update = _update(w, places[0], new, op, term, type)
    if not places[1:]:
        return access.store(w, places[0], new, update)
    terms = w.lanes_of(update.term) if update else []
    for at, part in enumerate(vectors.parts_for(w, type, list(range(type.lanes)), new)):
        access.store(w, places[at], part, update and update._replace(term=terms[at]))
    return None


def update_array(w: Walker, array: View, op: type, term: Any) -> None:
    """`term` is a scalar. Or else the array is as short as a vector, and is taken for one."""
    if kind_of(term) and not vectors.is_vector(term) and op in BINARY:
        w.call(arrays.update_each, array, term, Method(_update_item, op))
        return
    new = w.binary(op, array, term)
    if vectors.is_vector(new) and array.shape == (new.type.lanes,):
        store_update(w, [indexed(w, array, at) for at in range(new.type.lanes)], new, op, term)
    else:
        assign_to(w, array, new)


def _update_item(w: Walker, op: type, array: View, at: Any, term: Any) -> None:
    place = indexed(w, array, at)
    store_update(w, [place], w.binary(op, w.read(place), term), op, term)


def _update(
    w: Walker, place: View, new: Any, op: type, term: Any, type: Type
) -> access.Update | None:
    operator = BINARY[op].symbol if op in BINARY else "@"
    if place.storage.space not in _SEEN_BY_OTHERS or operator not in _OPERATORS[type.kind]:
        return None
    kind = kind_of(term := w.vectorized(term))
    if kind is None or not isinstance(new, Number) or new.type.lanes != type.lanes:
        return None
    is_logical = operator == "|" or (operator in ("&", "^") and promoted([kind]).kind == "b")
    if type.kind == "b" and not is_logical:
        return access.Update(BY_TRUTH_TABLE, _truth_table(w, op, term, type))
    if op is ast.LShift:
        operator, term = "*", w.binary(op, as_type(w, 1, new.type), term)
    # A float is rounded once, after the operation. Integers wrap alike in any width.
    term = as_type(w, term, new.type if type.kind == "f" else type)
    is_short_divisor = operator == "/" and term.type.bits < 32
    return access.Update(
        operator, as_type(w, term, term.type.like("f", 32)) if is_short_divisor else term
    )


def _truth_table(w: Walker, op: type, term: Any, type: Type) -> Any:
    results = (w.binary(op, as_type(w, old, type), term) for old in (False, True))
    low, high = (as_type(w, as_type(w, each, type), type.like("u", 32)) for each in results)
    return w.binary(ast.BitOr, low, w.binary(ast.LShift, high, 1))
