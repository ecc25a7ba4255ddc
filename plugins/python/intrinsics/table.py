"""Which Python callable each intrinsic stands for, and which may simply run at build."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import numpy as np

from spvbuild_plugins.python.model.values import is_literal, is_static

_Handler = TypeVar("_Handler", bound=Callable[..., Any])
_HANDLERS: dict[int, Callable[..., Any]] = {}
_MODULES = ("python", "ufuncs", "memory", "primitives", "subgroups", "matrices")
_ON_ANYTHING = set(map(id, (np.iinfo, np.finfo, np.dtype, issubclass, str, repr, ord, chr)))
_ON_LITERALS = set(map(id, (abs, min, max, pow, round, divmod, *vars(math).values())))


def stands_for(*callables: Any) -> Callable[[_Handler], _Handler]:
    """The handler takes the walker, and then the call's arguments."""

    def register(handler: _Handler) -> _Handler:
        _HANDLERS.update(dict.fromkeys(map(id, callables), handler))
        return handler

    return register


def find(callee: Any) -> Callable[..., Any] | None:
    _load()
    return _HANDLERS.get(id(callee))


def at_build(callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """What a pure function gives for constants. None where it raises, or they are not."""
    values = (*args, *kwargs.values())
    is_numeric = id(callee) in _ON_LITERALS or isinstance(callee, np.ufunc)
    if is_numeric and all(map(is_literal, values)):
        is_costly = callee in (pow, math.factorial, math.comb, math.perm) and not all(
            abs(value) <= 1 << 12 for value in values
        )
        with suppress(ArithmeticError, ValueError, TypeError), np.errstate(all="ignore"):
            return None if is_costly else _as_literal(callee(*args, **kwargs))
    elif id(callee) in _ON_ANYTHING and is_static(values):
        with suppress(ValueError, TypeError):
            return callee(*args, **kwargs)
    return None


def _as_literal(result: Any) -> Any:
    if isinstance(result, tuple):
        return tuple(map(_as_literal, result))
    result = result.item() if isinstance(result, np.generic) else result
    return result if is_literal(result) else None


@cache
def _load() -> None:
    for name in _MODULES:
        importlib.import_module(f"{__package__}.{name}")
