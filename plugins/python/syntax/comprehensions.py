"""List comprehensions, which are unrolled, and generator expressions, which become loops."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from spvbuild_plugins.python.errors import CompileError
from spvbuild_plugins.python.intrinsics import extremes
from spvbuild_plugins.python.model import dispatch, narrowing
from spvbuild_plugins.python.model.convert import truth
from spvbuild_plugins.python.model.limits import require_count
from spvbuild_plugins.python.model.scopes import definition, name_bound_by
from spvbuild_plugins.python.model.sequences import items_of, unpacked
from spvbuild_plugins.python.model.values import (
    Dynamic,
    FixedList,
    Items,
    Method,
    Number,
    Unrolled,
    describe,
)
from spvbuild_plugins.python.syntax.closures import Closure, closure
from spvbuild_plugins.python.syntax.walker import Walker, handles

_Node = ast.ListComp | ast.GeneratorExp
_FIRST, _STATE, _STEP = "_spvbuild_first", "_spvbuild_state", "_spvbuild_step"
_MAX_UNROLLED = 4
"""A constant range of up to this length is unrolled, so that it can index vectors and tuples."""


@dataclass(eq=False, slots=True)
class Generator(Dynamic):
    """A generator expression. As in Python, only its first iterable has been evaluated."""

    node: _Node
    first: Any
    scope: Closure
    noun = "a generator"

    def run(self, w: Walker, body: Sequence[ast.stmt], state: Any, step: Any) -> Any:
        """Inlines statements that use the generator's variables, and returns what they do."""
        tree = _function(self.node, body)
        code = self.scope.code._replace(tree=tree)
        return w.call(Closure(code, self.scope.enclosing), self.first, state, step)


def _function(node: _Node, body: Sequence[ast.stmt]) -> ast.FunctionDef:
    names = [ast.arg(name) for name in (_FIRST, _STATE, _STEP)]
    arguments = ast.arguments([], names, None, [], [], None, [])
    return ast.fix_missing_locations(definition("<comprehension>", arguments, list(body), node))


def _name(name: str, context: type[ast.expr_context] = ast.Load) -> ast.Name:
    return ast.Name(name, context())


def _step(*arguments: ast.expr) -> ast.Call:
    return ast.Call(_name(_STEP), list(arguments), [])


def _method(function: Callable[..., Any]) -> Method:
    return Method(lambda w, _, *values: function(*values), None)


@handles(ast.GeneratorExp)
def generator(w: Walker, node: _Node) -> Generator:
    """Evaluates a generator expression, or a list comprehension that only a reduction reads."""
    targets = (each for clause in node.generators for each in ast.walk(clause.target))
    names = frozenset([*filter(None, map(name_bound_by, targets)), _FIRST, _STATE, _STEP])
    made = Generator(node, w.value(node.generators[0].iter), closure(w, _function(node, []), names))
    w.iterators[id(made)] = made
    return made


@handles(ast.ListComp)
def _list(w: Walker, node: ast.ListComp) -> FixedList:
    return FixedList(unpacked(w, generator(w, node)))


def _loops(node: _Node, body: ast.stmt, iterable: Any, test: Any) -> ast.stmt:
    """The comprehension's clauses around `body`. Functions see each iterable and each condition."""

    def through(function: Any, value: ast.expr, place: ast.expr) -> ast.expr:
        return ast.copy_location(ast.Call(ast.Constant(_method(function)), [value], []), place)  # type: ignore[arg-type]

    for clause in reversed(node.generators):
        for condition in reversed(clause.ifs):
            holds = condition if test is _same else through(test, condition, condition)
            body = ast.If(holds, [body], [])
        source = _name(_FIRST) if clause is node.generators[0] else clause.iter
        body = ast.For(clause.target, through(iterable, source, clause.iter), [body], [])
    return body


def _short_as_tuple(values: Any) -> Any:
    return tuple(values) if isinstance(values, range) and not values[_MAX_UNROLLED:] else values


def _same(value: Any) -> Any:
    return value


@dispatch.fold.register(Generator)
def _fold(w: Walker, values: Generator, state: Any, step: Callable[[Any, Any], Any]) -> Any:
    update = ast.Assign([_name(_STATE, ast.Store)], _step(_name(_STATE), values.node.elt))
    body = [_loops(values.node, update, _short_as_tuple, _same), ast.Return(_name(_STATE))]
    return values.run(w, body, state, _method(step))


def _search(w: Walker, values: Generator, wanted: bool) -> Any:
    """`any`, or with `wanted` false `all`. Each stops at the first item that decides it."""
    test = values.node.elt if wanted else ast.UnaryOp(ast.Not(), values.node.elt)
    found = ast.If(test, [ast.Return(ast.Constant(wanted))], [])
    body = [_loops(values.node, found, _same, _same), ast.Return(ast.Constant(not wanted))]
    return values.run(w, body, None, None)


@dispatch.unpack.register(Generator)
def _unpack(w: Walker, values: Generator, count: int | None) -> list[Any]:
    found: list[Any] = []

    def keep(value: Any) -> None:
        found.append(value)
        require_count(len(found))

    def each_of(iterable: Any) -> Any:
        is_only = _is_simple(values)
        try:
            return Unrolled(unpacked(w, iterable, count if is_only else None))
        except CompileError as error:
            if "cannot be unpacked" not in error.problem:
                raise
        raise CompileError(_no_length(f"that of {describe(iterable)} is not"))

    def known(condition: Any) -> Any:
        if isinstance(holds := truth(w, condition), Number):
            raise CompileError(_no_length("this condition is not"))
        return holds

    values.run(
        w,
        [_loops(values.node, ast.Expr(_step(values.node.elt)), each_of, known)],
        None,
        _method(keep),
    )
    return found


def _no_length(what: str) -> str:
    return (
        f"a list's length must be known at compile time, and {what}; pass the comprehension"
        " straight to sum, min, max, any or all, or write an array expression such as row * 2"
    )


@dispatch.iterate.register(Generator)
def _iterate(w: Walker, values: Generator) -> Items:
    if not _is_simple(values):
        raise CompileError(
            "a loop can go through a generator only if that has one `for` and no `if`;"
            " write its clauses as statements"
        )
    clause = values.node.generators[0]
    items = items_of(w, values.first)
    body = [ast.Assign([clause.target], _name(_STATE)), ast.Return(values.node.elt)]
    return Items(items.count, lambda at: values.run(w, body, items.item(at), None))


def _is_simple(values: Generator) -> bool:
    return len(values.node.generators) == 1 and not values.node.generators[0].ifs


@dispatch.function.register(Generator)
def _reduced(w: Walker, values: Generator, callee: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if not args or args[0] is not values:
        return NotImplemented
    if callee is sum or callee is math.prod:
        return w.call(Method(_total if callee is sum else _product, values), *args[1:], **kwargs)
    if (callee is any or callee is all) and not args[1:] and not kwargs:
        if isinstance(values.node, ast.GeneratorExp):
            return _search(w, values, callee is any)
        op = ast.BitOr if callee is any else ast.BitAnd
        return _fold(w, values, callee is all, lambda found, x: w.binary(op, found, truth(w, x)))
    if (callee is min or callee is max) and not args[1:]:
        is_counted = _is_simple(values) and not isinstance(
            _short_as_tuple(values.first), tuple | list
        )
        source = _iterate(w, values) if is_counted else values
        return w.call(Method(partial(extremes.extreme, callee), source), **kwargs)
    if getattr(np, describe(callee), None) is callee:
        raise CompileError(
            f"np.{describe(callee)} takes an array, not a generator; use Python's sum, min or max,"
            " or an array expression such as (row * 2).sum()"
        )
    return NotImplemented


def _total(w: Walker, values: Generator, start: Any = 0) -> Any:
    return _accumulated(w, values, ast.Add, start, "this sum", "sum(..., {})")


def _product(w: Walker, values: Generator, *, start: Any = 1) -> Any:
    return _accumulated(w, values, ast.Mult, start, "this product", "math.prod(..., start={})")


def _accumulated(
    w: Walker, values: Generator, op: type, start: Any, what: str, example: str
) -> Any:
    def step(total: Any, value: Any) -> Any:
        narrowing.check_accumulator(what, start, total := w.binary(op, total, value), example)
        return total

    return _fold(w, values, start, step)
