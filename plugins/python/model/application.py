"""Applies an operator of any kind, for code that treats them all alike."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from spvbuild_plugins.python.model import comparisons, operators

if TYPE_CHECKING:
    from spvbuild_plugins.python.syntax.walker import Walker


def apply_operator(op: type, w: Walker, *operands: Any) -> Any:
    """Applies a unary, binary or comparison operator; `op` is its class in `ast`."""
    if op in operators.UNARY:
        return operators.unary(w, op, *operands)
    work = comparisons.compare if op in comparisons.COMPARISONS else operators.binary
    return work(w, op, *operands)
