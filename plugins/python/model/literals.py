"""Arithmetic on literals, and on choices among them, which have no type until they meet one."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from spvbuild.ir import Op
from spvbuild_plugins.python.errors import CompileError
from spvbuild_plugins.python.model.convert import as_type
from spvbuild_plugins.python.model.limits import require_bits
from spvbuild_plugins.python.model.narrowing import literals_of
from spvbuild_plugins.python.model.promotion import python_type
from spvbuild_plugins.python.model.types import I32, Type, fits
from spvbuild_plugins.python.model.values import Number, Weak, is_literal
from spvbuild_plugins.python.stack import grows_stack

if TYPE_CHECKING:
    from spvbuild_plugins.python.syntax.walker import Walker

_INTEGERS = [I32.like(kind, bits) for bits in (32, 64) for kind in "iu"]


def fold_python(op: type, python: Callable[..., Any], a: Any, b: Any) -> Any:
    """Folds an operator on literals. Returns None where Python raises, as for `1 / 0`."""
    grows = op in (ast.Pow, ast.LShift) and isinstance(a, int) and abs(a) > (op is ast.Pow)
    if grows and isinstance(b, int):
        require_bits(b * (a.bit_length() - 1) if op is ast.Pow else b)
    with suppress(ArithmeticError, ValueError, TypeError):
        return as_literal(python(a, b))
    return None


def fold_numpy(function: Callable[..., Any], *values: Any) -> Any:
    """Folds a function of NumPy's 64-bit scalars to an `f64`, or returns None."""
    if all(is_literal(value) or isinstance(value, np.float64 | np.int64) for value in values):
        with suppress(ArithmeticError, ValueError, TypeError), np.errstate(all="ignore"):
            if not all(map(is_literal, values)) and isinstance(found := function(*values), float):
                return found
    return None


def as_literal(result: Any) -> Any:
    """A result as a literal or a tuple of literals; None if it is neither."""
    if isinstance(result, tuple):
        return tuple(map(as_literal, result))
    result = result.item() if isinstance(result, np.generic) else result
    if isinstance(result, int):
        require_bits(result.bit_length())
    return result if is_literal(result) else None


def deferred(w: Walker, kind: Any, work: Callable[[Type], Number]) -> Weak:
    """A weakly typed value, which `work` emits at this point once its type is known."""
    emit, line = w.emit, w.emit.line
    here = emit.op(Op.CopyObject, I32, emit.index(0)).ir

    @cache
    @grows_stack
    def make(type: Type) -> Number:
        with emit.at(here, line):
            return work(type)

    return Weak(kind, make)


def as_integers(w: Walker, *values: Any, results: Sequence[int] = ()) -> list[Number]:
    """Converts to the first integer type that holds the values and, if possible, `results`."""
    wide = [type for type in _INTEGERS if type.bits >= python_type(w, int).bits]
    types = [type for type in wide if all(fits(each, type) for each in results)] or wide
    for type in types[:-1]:
        with suppress(CompileError):
            return [as_type(w, value, type) for value in values]
    return [as_type(w, value, types[-1]) for value in values]


def extremes(op: type, python: Callable[..., Any], a: Any, b: Any) -> list[int]:
    """The results of an operator on the least and greatest literals of its operands."""
    ends = [(min(each), max(each)) if each else () for each in map(literals_of, (a, b))]
    found = (fold_python(op, python, *pair) for pair in product(*ends))
    return [each for each in found if isinstance(each, int)]
