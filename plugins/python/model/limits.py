"""Limits on what is worked out at build, where a few lines could ask for any time and memory."""

from __future__ import annotations

from typing import Any

from spvbuild_plugins.python.errors import CompileError
from spvbuild_plugins.python.model.values import Text, tuple_items

MAX_STEPS = 1_000_000
"""Each visit of a statement or an expression is one."""
MAX_ITEMS = 1 << 17
MAX_INTEGER_BITS = 4096


def require_count(count: int) -> None:
    if count > MAX_ITEMS:
        raise CompileError(
            f"this has more than {MAX_ITEMS:,} items; write a loop, or pass an array"
        )


def require_small(value: Any) -> None:
    """A tuple or a string, with all that is nested in it."""
    pending, count = [value], 0
    while pending:
        each = pending.pop()
        each = each.parts if isinstance(each, Text) else tuple_items(each)
        if isinstance(each, tuple | list | str):
            require_count(count := count + len(each))
            pending += () if isinstance(each, str) else each


def require_bits(bits: int) -> None:
    if bits > MAX_INTEGER_BITS:
        raise CompileError("this number is too large for any type")


def listed(values: Any) -> list[Any]:
    """A range, too, is refused before it is spelt out."""
    require_count(len(values[: MAX_ITEMS + 1]))
    return list(values)
