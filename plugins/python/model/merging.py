"""Where ways meet, each variable becomes one value, with a phi for each number."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from spvbuild.ir import Block, Instruction, Op
from spvbuild_plugins.python.errors import CompileError
from spvbuild_plugins.python.model import narrowed, protocols
from spvbuild_plugins.python.model.convert import as_operand
from spvbuild_plugins.python.model.promotion import holding, is_typed, result_type
from spvbuild_plugins.python.model.types import Type, fits
from spvbuild_plugins.python.model.values import (
    FixedList,
    Matrix,
    Number,
    Unset,
    Weak,
    describe,
    fields,
    is_literal,
    kind_of,
    stand_in,
)
from spvbuild_plugins.python.model.views import Axis, Limit, View

if TYPE_CHECKING:
    from spvbuild_plugins.python.syntax.walker import Walker

Variables = dict[str, Any]
RETURNED, RESULT = "<returned>", "<result>"
"""A helper is inlined, so its `return` only sets these two."""


class Edge(NamedTuple):
    block: Block
    variables: Variables


def zip_numbers(values: Sequence[Any], each: Callable[..., Any], even_if_same: bool = False) -> Any:
    """Gives the form that the values share, with `each` of their numbers at every place in it."""
    first = values[0]
    are_same = all(_is_same(first, value) for value in values[1:])
    if are_same and not even_if_same:
        return first
    if all(kind_of(value) or isinstance(value, Matrix) for value in values):
        for value in values:
            protocols.require_plain(value, "a choice between numbers")
        return each(*values)

    def inner(parts: Sequence[Any]) -> Any:
        return zip_numbers(parts, each, even_if_same)

    if isinstance(first, Axis | Limit):
        *numbers, parts = zip(*values, strict=True)
        return type(first)(*map(inner, numbers), part=max(parts))  # type: ignore[misc]
    if all(isinstance(value, tuple) for value in values):
        rows, classes = [fields(v) for v in values], {type(v) for v in values}
        is_plain = not any(map(protocols.has_special_methods, values))
        are_alike = len(classes) == 1 or (is_plain and len(classes - {tuple, FixedList}) < 2)
        if are_alike and len(set(map(len, rows))) == 1:
            return tuple.__new__(type(first), map(inner, zip(*rows, strict=True)))
    if all(isinstance(value, View) and _form(value) == _form(first) for value in values):
        names = ("axes", "offset", "limits", "within")
        return replace(first, **{f: inner([getattr(v, f) for v in values]) for f in names})
    if are_same:
        return first
    raise _mismatch(values)


def common_form(w: Walker, values: Sequence[Any]) -> Any:
    """A stand-in for the one number that these become, or `int` or `float` if all are literals.

    Python's own numbers take the others' type, but a variable never changes from one to another.
    """
    kinds: list[Any] = [kind_of(value) for value in values]
    if None in kinds:
        raise _mismatch(values)
    if not any(isinstance(kind, Type) for kind in kinds):
        return float if float in kinds else int
    types = {kind for kind, value in zip(kinds, values, strict=True) if is_typed(w, value)}
    try:
        # A choice among literals is no wider than they are.
        type = result_type(w, [v.kind() if isinstance(v, Weak) else v for v in values])
    except CompileError:
        raise _mismatch(values) from None
    are_floats = {kind.kind == "f" for kind in kinds if isinstance(kind, Type)}
    if types - {type} or are_floats != {type.kind == "f"}:
        raise _mismatch(values)
    if wide := holding(type, values):
        return stand_in(wide, is_python=True)
    if type.kind in "iu" and not all(fits(v, type) for v in values if is_literal(v)):
        raise _mismatch(values)
    return stand_in(type, is_python=not types)


def merge(w: Walker, block: Block, edges: Sequence[Edge]) -> Variables:
    def join(*values: Any) -> Any:
        return _phi(w, block, [edge.block for edge in edges], values)

    merged: Variables = {}
    for name in dict.fromkeys(name for edge in edges for name in edge.variables):
        values = [edge.variables.get(name, SOMETIMES_SET) for edge in edges]
        if all(value is values[0] for value in values):
            merged[name] = values[0]
            continue
        values = _without_dead_ones(w, name, edges, values)
        unset = [value for value in values if isinstance(value, Unset)]
        try:
            merged[name] = unset[0] if unset else zip_numbers(values, join)
        except CompileError as mismatch:
            merged[name] = Unset(mismatch.problem)
        if isinstance(merged[name], Number):
            w.name(merged[name], name)
    return merged


def as_incoming(w: Walker, value: Any, like: Any, source: Block) -> Instruction:
    """For the phi of `like`, on the way from `source`. Only Python's own numbers change type."""
    if isinstance(like, Matrix):
        return value.ir  # type: ignore[no-any-return]
    with w.emit.at(source.end, w.emit.line):
        return as_operand(w, value, like.type).ir


def require_same_matrices(values: Sequence[Any]) -> None:
    if len(set(map(describe, values))) > 1:
        raise _mismatch(values)


SOMETIMES_SET = Unset("is not set on every way here; give it a value before the `if` or the loop")


def _without_dead_ones(w: Walker, name: str, edges: Sequence[Edge], values: list[Any]) -> list[Any]:
    """A way that has returned has no use for variables, and one that has not has no result."""
    if name == RESULT:
        are_live = [value is not SOMETIMES_SET for value in values]
    else:
        are_live = [name == RETURNED or edge.variables[RETURNED] is not True for edge in edges]
    if all(are_live) or not any(are_live):
        return values
    live = values[are_live.index(True)]
    filler = zip_numbers([live], lambda number: _nothing_like(w, number), even_if_same=True)
    return [
        v if is_live or v is live else filler for v, is_live in zip(values, are_live, strict=True)
    ]


def _nothing_like(w: Walker, value: Any) -> Any:
    if isinstance(value, Matrix):
        return replace(value, ir=w.emit.edit.zero(value.ir.type))
    if isinstance(value, Number):
        return replace(value, ir=w.emit.constant(value.type, 0).ir, literals=frozenset())
    return value.kind() if isinstance(value, Weak) else value


def _phi(w: Walker, block: Block, sources: list[Block], values: Sequence[Any]) -> Any:
    def fill(made: Any) -> Any:
        operands = [
            as_incoming(w, v, made, source) for v, source in zip(values, sources, strict=True)
        ]
        pairs = [part for pair in zip(operands, sources, strict=True) for part in pair]
        made.ir = w.emit.edit.insert(block.next, Op.Phi, operands[0].type, *pairs)
        return made

    @cache
    def make(type: Type) -> Number:
        return fill(Number(block, type))  # type: ignore[no-any-return]

    if isinstance(values[0], Matrix):
        require_same_matrices(values)
        return fill(replace(values[0]))
    form = common_form(w, values)
    if isinstance(form, Number):
        return fill(form) if w.frame.is_ours else narrowed.one_of(fill(form), values)
    is_trial = any(isinstance(value, Weak) and value.is_trial for value in values)
    return Weak(form, make, is_trial, narrowed.literals_of(*values))


def _is_same(a: Any, b: Any) -> bool:
    is_plain = type(a) is type(b) and isinstance(a, int | float | str)
    return a is b or (is_plain and repr(a) == repr(b))


def _form(view: View) -> tuple[Any, ...]:
    sizes = (len(view.axes), len(view.limits))
    return view.storage, str(view.element), view.path, view.held, view.is_checked, sizes


def _mismatch(values: Sequence[Any]) -> CompileError:
    if all(isinstance(value, View) for value in values):
        names = list(dict.fromkeys(value.storage.name for value in values))
        what = " or ".join(names) if names[1:] else "different kinds of view"
        return CompileError(
            f"may be {what} here; repeat the code for each, or use the rows of one array"
        )
    first, *others = dict.fromkeys(map(describe, values))
    if None in [kind_of(value) for value in values]:
        return CompileError(
            f"may be {first} or {' or '.join(others) or 'another'} here; use a name for each"
        )
    return CompileError(
        f"may be {first} or {' or '.join(others)} here; cast so that it has one type"
    )
