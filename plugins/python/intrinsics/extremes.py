"""Python's `min` and `max` of an iterable, with `key` and `default`."""

from __future__ import annotations

import ast
from functools import partial
from typing import Any

from spvbuild_plugins.python.errors import CompileError
from spvbuild_plugins.python.library import arrays
from spvbuild_plugins.python.model import dispatch
from spvbuild_plugins.python.model.comparisons import compare
from spvbuild_plugins.python.model.convert import truth
from spvbuild_plugins.python.model.merging import zero_like
from spvbuild_plugins.python.model.pytrees import tree_map
from spvbuild_plugins.python.model.sequences import items_of
from spvbuild_plugins.python.model.values import Items, Method
from spvbuild_plugins.python.syntax.walker import Walker

NO_DEFAULT: Any = object()


def extreme(
    function: Any, w: Walker, values: Any, *, key: Any = None, default: Any = NO_DEFAULT
) -> Any:
    """`function(values, key=key, default=default)`, where `function` is `min` or `max`."""
    problem = "an empty array has no least or greatest element"

    def ranked(value: Any) -> tuple[Any, ...]:
        return (value,) if key is None else (value, w.call(key, value))

    def better(best: tuple[Any, ...], value: Any) -> Any:
        if key is None:
            return (w.call(function, best[0], value),)
        new = ranked(value)
        wins = compare(w, ast.Lt if function is min else ast.Gt, new[1], best[1])
        return w.conditional(truth(w, wins), lambda: new, lambda: best)

    if dispatch.fold.supports(values) or isinstance(values, tuple | list):
        has_any, best = _from_nothing(w, values, ranked, better)
    else:  # Starting from the first item keeps the loop a plain reduction.
        items = items_of(w, values)
        has_any = compare(w, ast.Gt, items.count, 0)
        best = partial(_from_first, w, items, ranked, better)
    if default is not NO_DEFAULT:
        return w.conditional(has_any, lambda: best()[0], lambda: default)
    if has_any is False:
        raise CompileError(problem)
    w.log.check(has_any, lambda: problem)
    return best()[0]


def _fold(w: Walker, values: Any, state: Any, step: Any) -> Any:
    if (found := dispatch.fold(w, values, state, step)) is not NotImplemented:
        return found
    return w.call(arrays.folded, values, state, Method(lambda w, _, a, b: step(a, b), None))


def _from_first(w: Walker, items: Items, ranked: Any, better: Any) -> Any:
    rest = Items(w.binary(ast.Sub, items.count, 1), lambda at: items.item(w.binary(ast.Add, at, 1)))
    return _fold(w, rest, ranked(items.item(w.emit.index(0))), better)


def _from_nothing(w: Walker, values: Any, ranked: Any, better: Any) -> tuple[Any, Any]:
    """Whether there was any item, and a function that gives the best."""
    examples: list[Any] = []
    with w.discarded():
        _fold(w, values, None, lambda _, value: examples.append(ranked(value)))

    def step(state: Any, value: Any) -> Any:
        has_any, best = state
        return True, w.conditional(has_any, lambda: better(best, value), lambda: ranked(value))

    start = tree_map(partial(zero_like, w), examples[-1]) if examples else None
    has_any, best = _fold(w, values, (False, start), step)
    return has_any, lambda: best
