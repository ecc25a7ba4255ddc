"""The variables that a loop carries from turn to turn.

A variable's form is a value that stands for its types at the loop's header.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from spvbuild.ir import Block, Op
from spvbuild_plugins.python.errors import Refusal
from spvbuild_plugins.python.model.literals import untyped
from spvbuild_plugins.python.model.merging import (
    Edge,
    Variables,
    as_operand,
    common_kind,
    require_same_matrices,
    zip_numbers,
)
from spvbuild_plugins.python.model.narrowed import one_of
from spvbuild_plugins.python.model.types import I32, I64, Type
from spvbuild_plugins.python.model.values import (
    Matrix,
    Number,
    Unset,
    Weak,
    kind_of,
)

if TYPE_CHECKING:
    from spvbuild_plugins.python.syntax.walker import Walker

_UNTYPED_FLOAT = Weak(float, lambda type: _stand_in(type))
"""The form of a variable that is Python's own float in every turn."""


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


def settled(w: Walker, forms: Variables, loop: Hashable) -> Variables:
    """Once the loop is known to give its literals no type."""
    return {
        name: _each(form, partial(_typed, I64 if (loop, name) in w.choices.long_integers else I32))
        for name, form in forms.items()
    }


def close(w: Walker, variables: Variables, entry: Edge, last: Edge) -> None:
    """Gives the phis their operands."""
    for name, value in variables.items():
        if not isinstance(value, Unset):
            ends = [value, entry.variables[name], last.variables[name]]
            zip_numbers(ends, partial(_close, w, entry.block, last.block), even_if_same=True)
            w.name(_phi_of(w, value), name)


def _each(value: Any, change: Callable[[Any], Any]) -> Any:
    return zip_numbers([value], change, even_if_same=True)


def _open(w: Walker, form: Any) -> Any:
    edit, kind, first = w.emit.edit, kind_of(form), w.emit.block.next
    if isinstance(form, Matrix):
        return replace(form, ir=edit.insert(first, Op.Phi, form.ir.type))
    if form is _UNTYPED_FLOAT:
        return untyped(w, _open(w, _stand_in(w.choices.python_float)))
    if isinstance(kind, Type):
        return one_of(Number(edit.insert(first, Op.Phi, w.emit.type(kind)), kind), [form])
    assert kind is not None
    return Weak(kind, lambda type: Number(edit.undefined(w.emit.type(type)), type), is_trial=True)


def _phi_of(w: Walker, opened: Any) -> Any:
    return opened.make(w.choices.python_float) if isinstance(opened, Weak) else opened


def _close(w: Walker, before: Block, last: Block, phi: Any, first: Any, following: Any) -> None:
    phi = _phi_of(w, phi)
    operands = [
        as_operand(w, first, phi, before),
        before,
        as_operand(w, following, phi, last),
        last,
    ]
    w.emit.edit.set_operands(phi.ir, operands)


def _form(w: Walker, first: Any, form: Any, following: Any) -> Any:
    """A value with the types that the variable needs at the header."""

    def number(first: Any, form: Any, following: Any) -> Any:
        if isinstance(first, Matrix):
            require_same_matrices([first, following])
            return first
        kind, values = common_kind([first, following]), (first, form, following)
        if isinstance(kind, Type):
            return _stand_in(kind) if w.frame.is_ours else one_of(_stand_in(kind), values)
        if form is _UNTYPED_FLOAT:
            return form
        return form if isinstance(kind_of(form), Type) and kind in (int, kind_of(first)) else kind()

    if unset := [value for value in (form, following) if isinstance(value, Unset)]:
        return unset[0]
    try:
        return zip_numbers([first, form, following], number, even_if_same=True)
    except Refusal as mismatch:
        return Unset(f"changes in the loop, and {mismatch.problem}")


def _typed(integer: Type, form: Any) -> Any:
    kind = kind_of(form)
    return _UNTYPED_FLOAT if kind is float else _stand_in(integer) if kind is int else form


def _stand_in(type: Type) -> Number:
    return Number(Block(), type)


def _numbers(variables: Variables) -> list[Any]:
    found: list[Any] = []
    for value in variables.values():
        _each(value, found.append)
    return found


def _signature(forms: Variables) -> list[Any]:
    numbers = _numbers(forms)
    literals = [each.literals if isinstance(each, Number) else None for each in numbers]
    return [*map(kind_of, numbers), *literals, *(isinstance(f, Unset) for f in forms.values())]
