"""A cache that is as quick to read as a dict, and cannot grow without bound."""

from __future__ import annotations

from typing import Any, TypeVar

_Value = TypeVar("_Value")
_CAPACITY = 512


def cache_put(cache: dict[Any, _Value], key: Any, value: _Value) -> _Value:
    """Store and return a value. A full cache is emptied, as tracking use would slow every hit."""
    if len(cache) >= _CAPACITY:
        cache.clear()
    cache[key] = value
    return value
