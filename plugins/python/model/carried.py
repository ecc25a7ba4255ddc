"""The variables that a loop carries from turn to turn.

A variable's form is a value that stands for its types at the loop's header.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from spvbuild.ir import Block, Op
from spvbuild_plugins.python.errors import CompileError
from spvbuild_plugins.python.model import accumulators
from spvbuild_plugins.python.model.merging import (
    Edge,
    Variables,
    as_incoming,
    common_form,
    require_same_matrices,
    zip_numbers,
)
from spvbuild_plugins.python.model.narrowed import one_of
from spvbuild_plugins.python.model.promotion import python_type
from spvbuild_plugins.python.model.types import I32
from spvbuild_plugins.python.model.values import (
    Matrix,
    Number,
    Unset,
    Weak,
    fields,
    kind_of,
    stand_in,
)
from spvbuild_plugins.python.model.views import View

if TYPE_CHECKING:
    from spvbuild_plugins.python.syntax.walker import Walker


def opened(w: Walker, forms: Variables) -> Variables:
    """Each with its phis, in the header that is being written."""
    return {name: _each(form, partial(_open, w)) for name, form in forms.items()}


def is_trial(variables: Variables) -> bool:
    return any(isinstance(each, Weak) and each.is_trial for each in _numbers(variables))


def needed(w: Walker, forms: Variables, entry: Edge, last: Edge) -> Variables:
    """The forms that a turn has shown them to need."""
    return {n: _form(w, entry.variables[n], form, last.variables[n]) for n, form in forms.items()}


def are_alike(forms: Variables, others: Variables) -> bool:
    return _signature(forms) == _signature(others)


def settled(w: Walker, forms: Variables) -> Variables:
    """Once the loop is known to give its literals no type, they are Python's own numbers."""
    return {name: _settled(w, form) for name, form in forms.items()}


def close(w: Walker, variables: Variables, entry: Edge, last: Edge) -> None:
    """Gives the phis their operands."""
    for name, value in variables.items():
        if not isinstance(value, Unset):
            ends = [value, entry.variables[name], last.variables[name]]
            zip_numbers(ends, partial(_close, w, name, entry.block, last.block), even_if_same=True)
            w.name(value, name)


def _each(value: Any, change: Callable[[Any], Any]) -> Any:
    return zip_numbers([value], change, even_if_same=True)


def _open(w: Walker, form: Any) -> Any:
    edit, kind, first = w.emit.edit, kind_of(form), w.emit.block.next
    if isinstance(form, Matrix):
        return replace(form, ir=edit.insert(first, Op.Phi, form.ir.type))
    if kind is int or kind is float:
        return Weak(
            kind,
            lambda t: Number(edit.undefined(w.emit.type(t)), t),
            is_trial=True,
            first=getattr(form, "first", form),
        )
    like = common_form(w, [form])
    return one_of(replace(like, ir=edit.insert(first, Op.Phi, w.emit.type(like.type))), [form])


def _close(
    w: Walker, name: str, before: Block, last: Block, phi: Any, first: Any, following: Any
) -> None:
    entering, repeating = as_incoming(w, first, phi, before), as_incoming(w, following, phi, last)
    w.emit.edit.set_operands(phi.ir, [entering, before, repeating, last])
    if not w.frame.is_ours:
        accumulators.check_loop(name, first, phi)


def _form(w: Walker, first: Any, form: Any, following: Any) -> Any:
    """A value with the types that the variable needs at the header."""

    def number(first: Any, form: Any, following: Any) -> Any:
        if isinstance(first, Matrix):
            require_same_matrices([first, following])
            return first
        found = common_form(w, [first, following])
        if isinstance(found, Number):
            return found if w.frame.is_ours else one_of(found, (first, form, following))
        is_settled = isinstance(form, Number) and (found is int or form.type.kind == "f")
        return form if is_settled else found()

    if unset := [value for value in (form, following) if isinstance(value, Unset)]:
        return unset[0]
    try:
        return zip_numbers([first, form, following], number, even_if_same=True)
    except CompileError as mismatch:
        return Unset(f"changes in the loop, and {mismatch.problem}")


def _settled(w: Walker, form: Any) -> Any:
    if isinstance(form, tuple):
        return tuple.__new__(type(form), (_settled(w, each) for each in fields(form)))

    def number(each: Any) -> Any:
        if (kind := kind_of(each)) not in (int, float):
            return each
        return stand_in(I32 if isinstance(form, View) else python_type(w, kind), is_python=True)

    return _each(form, number)


def _numbers(variables: Variables) -> list[Any]:
    found: list[Any] = []
    for value in variables.values():
        _each(value, found.append)
    return found


def _signature(forms: Variables) -> list[Any]:
    numbers = _numbers(forms)
    origins = [(n.literals, n.is_python) if isinstance(n, Number) else None for n in numbers]
    return [*map(kind_of, numbers), *origins, *(isinstance(f, Unset) for f in forms.values())]
