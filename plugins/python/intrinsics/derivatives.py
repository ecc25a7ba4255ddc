"""Gives a function's results their own derivatives, as `DERIVATIVE` intrinsics."""

from __future__ import annotations

from dataclasses import replace
from itertools import count
from typing import Any

from spvbuild.ir.intrinsics import DERIVATIVE
from spvbuild.lang.maths import call_with_gradient
from spvbuild_plugins.python.errors import CompileError
from spvbuild_plugins.python.library.derivatives import RULES
from spvbuild_plugins.python.model import vectors
from spvbuild_plugins.python.model.convert import as_type
from spvbuild_plugins.python.model.pytrees import flatten, leaves, tree_map
from spvbuild_plugins.python.model.values import Dynamic, Number, describe, kind_of
from spvbuild_plugins.python.syntax.walker import Walker


def has_rule(callee: Any) -> bool:
    """Whether the function has a derivative of its own, from the user or from the library."""
    return callee is call_with_gradient or callee in RULES


def call_and_mark(w: Walker, callee: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Compiles the call, and its rule once for each float of the result."""
    if kwargs:
        raise CompileError("a helper with a custom_gradient takes its arguments by position")
    is_users, options = callee is call_with_gradient, w.options
    callee, rule, *args = args if is_users else (callee, RULES[callee], *args)
    w.options = options._replace(marks_derivatives=False)  # A rule may call its own function.
    try:
        result, numbers = w.call(callee, *args), count()
        if is_users and not leaves(result):
            raise CompileError(
                f"a helper with a custom_gradient returns numbers, not {describe(result)}"
            )

        def marked(scalar: Number) -> Number:
            at, slopes = next(numbers), []
            if scalar.type.kind == "f" and rule:
                found = w.call(rule, *args, *[result] * (not is_users), _one_hot(w, result, at))
                slopes = _slopes(w, tuple(args), found if args[1:] else (found,))
            made = w.emit.intrinsic(DERIVATIVE, scalar.ir.type, scalar, *slopes)
            return replace(scalar, ir=made)

        return _map_scalars(w, marked, result)
    finally:
        w.options = options


def _map_scalars(w: Walker, function: Any, value: Any) -> Any:
    def of_leaf(leaf: Any) -> Any:
        if not isinstance(leaf, Number):
            return leaf
        joined = vectors.joined(w, [function(each) for each in w.components_of(leaf)])
        return replace(leaf, ir=joined.ir)

    return tree_map(of_leaf, value)


def _one_hot(w: Walker, like: Any, at: int) -> Any:
    numbers = count()
    return _map_scalars(w, lambda each: w.emit.constant(each.type, int(next(numbers) == at)), like)


def _slopes(w: Walker, argument: Any, gradient: Any) -> list[Number]:
    """Each float of an argument, followed by its part of the gradient."""
    if gradient is None:
        return []
    if isinstance(argument, Number) and kind_of(gradient):
        if argument.type.kind != "f":
            return []
        sides = (w.components_of(as_type(w, each, argument.type)) for each in (argument, gradient))
        return [each for pair in zip(*sides, strict=True) for each in pair]
    mine, theirs = flatten(argument), flatten(gradient)
    if mine and theirs and len(mine.children) == len(theirs.children):
        pairs = zip(mine.children, theirs.children, strict=True)
        return [each for pair in pairs for each in _slopes(w, *pair)]
    if not mine and not isinstance(argument, Number) and kind_of(argument):
        return []  # A constant.
    is_in_memory = isinstance(argument, Dynamic) and not mine and not kind_of(argument)
    advice = "pass its numbers, or return None for it" if is_in_memory else "give each its own"
    raise CompileError(
        f"a custom_gradient's rule returns {describe(gradient)} as the gradient of"
        f" {describe(argument)}; {advice}"
    )
