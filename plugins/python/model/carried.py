"""Loop-carried variables, and the inference of their types.

A variable's form is a value that stands for its types at the loop's header.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from spvbuild.ir import Block, Op
from spvbuild_plugins.python.errors import CompileError
from spvbuild_plugins.python.model import narrowing
from spvbuild_plugins.python.model.merging import Edge, Variables, as_incoming, common_form
from spvbuild_plugins.python.model.narrowing import one_of
from spvbuild_plugins.python.model.promotion import python_type
from spvbuild_plugins.python.model.pytrees import flatten, leaves, tree_map
from spvbuild_plugins.python.model.types import I32
from spvbuild_plugins.python.model.values import (
    Dynamic,
    Number,
    Opaque,
    Unset,
    Weak,
    kind_of,
    placeholder,
)

if TYPE_CHECKING:
    from spvbuild_plugins.python.syntax.walker import Walker


def open_phis(w: Walker, forms: Variables) -> Variables:
    """Gives each variable its phis, in the loop header that is being written."""
    return {name: tree_map(partial(_open, w), form) for name, form in forms.items()}


def is_trial(variables: Variables) -> bool:
    """Whether any variable is still an untyped literal, so that this walk only infers types."""
    return any(isinstance(each, Weak) and each.is_trial for each in leaves((*variables.values(),)))


def required_types(w: Walker, forms: Variables, entry: Edge, last: Edge) -> Variables:
    """The forms that the variables need, as one walk of the loop's body has shown."""
    return {n: _form(w, entry.variables[n], form, last.variables[n]) for n, form in forms.items()}


def have_same_types(forms: Variables, others: Variables) -> bool:
    """Whether two sets of forms are equal, so that type inference has converged."""
    return _signature(forms) == _signature(others)


def with_default_types(w: Walker, forms: Variables) -> Variables:
    """Makes Python's own numbers of the literals that the loop gave no type."""
    return {name: _settled(w, form) for name, form in forms.items()}


def close_phis(w: Walker, variables: Variables, entry: Edge, last: Edge) -> None:
    """Gives the header's phis their operands, from the entry and the back edge."""
    for key, value in variables.items():
        if not isinstance(value, Unset):
            name, ends = str(key), [value, entry.variables[key], last.variables[key]]
            tree_map(partial(_close, w, name, entry.block, last.block), *ends)
            w.name(value, name)


def _open(w: Walker, form: Any) -> Any:
    edit, kind, first = w.emit.edit, kind_of(form), w.emit.block.next
    if isinstance(form, Opaque):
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
) -> Any:
    entering, repeating = as_incoming(w, first, phi, before), as_incoming(w, following, phi, last)
    w.emit.edit.set_operands(phi.ir, [entering, before, repeating, last])
    if not w.frame.is_library:
        narrowing.check_loop(name, first, phi)
    return phi


def _form(w: Walker, first: Any, form: Any, following: Any) -> Any:
    """A value with the types that the variable needs at the header."""

    def number(first: Any, form: Any, following: Any) -> Any:
        if isinstance(found := common_form(w, [first, following]), Opaque):
            return found
        if isinstance(found, Number):
            return found if w.frame.is_library else one_of(found, (first, form, following))
        is_settled = isinstance(form, Number) and (found is int or form.type.kind == "f")
        return form if is_settled else found()

    if unset := [value for value in (form, following) if isinstance(value, Unset)]:
        return unset[0]
    try:
        return tree_map(number, first, form, following)
    except CompileError as mismatch:
        return Unset(f"changes in the loop, and {mismatch.problem}")


def _settled(w: Walker, form: Any, is_index: bool = False) -> Any:
    if node := flatten(form):
        is_index |= isinstance(form, Dynamic) and form.holds_indices
        return node.unflatten([_settled(w, child, is_index) for child in node.children])
    if (kind := kind_of(form)) not in (int, float):
        return form
    return placeholder(I32 if is_index else python_type(w, kind), is_python=True)


def _signature(forms: Variables) -> list[Any]:
    numbers = leaves((*forms.values(),))
    origins = [(n.literals, n.is_python) if isinstance(n, Number) else None for n in numbers]
    return [*map(kind_of, numbers), *origins, *(isinstance(f, Unset) for f in forms.values())]
