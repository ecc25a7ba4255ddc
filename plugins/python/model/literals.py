"""Arithmetic on literals, and on choices among them, which have no type until they meet one."""

from __future__ import annotations

import ast
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

from spvbuild.ir import Op
from spvbuild_plugins.python.errors import Refusal
from spvbuild_plugins.python.model.convert import as_type
from spvbuild_plugins.python.model.types import F32, I32, Type
from spvbuild_plugins.python.model.values import Number, Weak, is_literal

if TYPE_CHECKING:
    from spvbuild_plugins.python.syntax.walker import Walker

_LARGEST_BITS = 4096
_INTEGERS = [I32.like(kind, bits) for bits in (32, 64) for kind in "iu"]


def by_python(op: type, python: Callable[..., Any], a: Any, b: Any) -> Any:
    """None where Python would raise, as for `1 / 0`: then the device's meaning holds."""
    grows = op in (ast.Pow, ast.LShift) and isinstance(a, int) and abs(a) > (op is ast.Pow)
    found = None
    if not (grows and isinstance(b, int) and b > _LARGEST_BITS):
        with suppress(ArithmeticError, ValueError, TypeError):
            found = python(a, b)
        if not isinstance(found, int) or found.bit_length() <= _LARGEST_BITS:
            return found if is_literal(found) else None
    raise Refusal("this number is too large for any type")


def later(w: Walker, kind: Any, work: Callable[[Type], Number]) -> Weak:
    """`work` runs here in the code, but only once it is known which type is wanted."""
    emit, line = w.emit, w.emit.line
    here = emit.op(Op.CopyObject, I32, emit.index(0)).ir

    @cache
    def make(type: Type) -> Number:
        with emit.at(here, line):
            return work(type)

    return Weak(kind, make)


def float_result(w: Walker, op: int, *values: Any) -> Weak:
    """So that `-weight * x` keeps all its digits where `x` is an `f64`."""

    def work(type: Type) -> Number:
        wide = F32.like("f", max(type.bits, 32))
        return as_type(w, w.emit.op(op, wide, *(as_type(w, value, wide) for value in values)), type)

    return later(w, float, work)


def as_integers(w: Walker, *values: Any) -> list[Number]:
    """In the first type that holds them all: a table of hashes is unsigned."""
    for type in _INTEGERS[:-1]:
        with suppress(Refusal):
            return [as_type(w, value, type) for value in values]
    return [as_type(w, value, _INTEGERS[-1]) for value in values]
