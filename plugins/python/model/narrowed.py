"""Literals that were merged into an 8- or 16-bit type, as in `200 if c else bytes[i]`.

Python keeps such a literal as it is, so adding 100 gives 300 where a `u8` would wrap. A number
remembers its literals, and whatever would give another result than Python's is refused.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from spvbuild_plugins.python.errors import CompileError
from spvbuild_plugins.python.model.limits import require_count
from spvbuild_plugins.python.model.types import Type
from spvbuild_plugins.python.model.values import Number, Weak, describe, is_literal


def literals_of(*values: Any) -> frozenset[Any]:
    found: set[Any] = set()
    for value in values:
        if isinstance(value, Number | Weak):
            found |= value.literals
        elif is_literal(value) and abs(value) < math.inf:
            found.add(value)
    return frozenset(found)


def one_of(number: Number, values: Iterable[Any]) -> Number:
    """`number`, where Python would have one of these values as it is."""
    if number.type.bits >= 32 or number.type.kind == "b" or number.type.lanes > 1:
        return number
    return replace(number, literals=literals_of(*values))


def checked(result: Any, python: Callable[..., Any], *operands: Any) -> Any:
    """The result of an operator, unless it differs from Python's where all are literals."""
    if not any(isinstance(each, Number) and each.literals for each in operands):
        return result
    choices, exact = [literals_of(each) for each in operands], []
    require_count(math.prod(map(len, choices)))
    for values in product(*choices):
        if not _are_sentinels(operands, values):
            with suppress(ArithmeticError, ValueError, TypeError):
                exact.append(python(*values))
    found = one_of(result, exact)
    require_kept(found)
    return found


def require_kept(number: Number) -> None:
    if not number.literals:
        return
    least, most = _limits(number.type)
    if lost := [each for each in number.literals if not least <= each <= most]:
        wide = "f32" if number.type.kind == "f" else "i32"
        raise CompileError(
            f"this may come from literals alone, and then Python has {describe(max(lost))},"
            f" which {number.type} cannot hold; write {number.type}(...) around the literal if"
            f" that is meant, or work in {wide}"
        )


def _are_sentinels(operands: Sequence[Any], values: Sequence[Any]) -> bool:
    """As in `high - low` after `low, high = 255, 0`: both are left only if nothing was seen."""
    if len(operands) != 2 or not all(isinstance(each, Number) for each in operands):
        return False
    least, most = _limits(operands[0].type)
    return bool(min(values) <= least and max(values) >= most)


def _limits(type: Type) -> tuple[int, int]:
    limits: Any = (np.finfo if type.kind == "f" else np.iinfo)(type.dtype)
    return int(limits.min), int(limits.max)
