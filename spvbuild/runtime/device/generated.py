"""Defines functions from generated source, for the few loops that a launch cannot afford.

The source holds only names that the runtime made up, and integers. No user's or manifest's text
ever goes into it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import lru_cache
from types import CodeType
from typing import Any


def define(parameters: str, body: Iterable[str], **names: Any) -> Callable[..., Any]:
    """Return a function with those parameters and lines, whose globals are `names`."""
    names["__name__"] = __name__  # So that a stack shows it as the runtime's own code.
    exec(_compiled("\n    ".join([f"def generated({parameters}):", *body])), names)
    return names.pop("generated")  # type: ignore[no-any-return]


def tuple_of(items: Iterable[str]) -> str:
    """Return the source of a tuple, which may also be assigned to."""
    return f"({''.join(f'{item}, ' for item in items)})"


@lru_cache(256)
def _compiled(source: str) -> CodeType:
    return compile(source, "<spvbuild>", "exec")
