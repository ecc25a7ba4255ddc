"""Refuses a change to a vector that NumPy would make in its array, and that nothing here reads.

A vector is a value, so `v = a[i]` and a helper's parameter are copies.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from spvbuild.ir import Instruction
from spvbuild_plugins.python.errors import CompileError, Place
from spvbuild_plugins.python.model.values import Number

if TYPE_CHECKING:
    from spvbuild_plugins.python.syntax.walker import Walker


class Copies:
    def __init__(self) -> None:
        self._borrowed: set[Instruction] = set()
        self._changes: dict[Any, tuple[str, list[Place], list[Instruction]]] = {}

    def borrow(self, value: Any) -> None:
        if isinstance(value, Number) and value.type.lanes > 1:
            self._borrowed.add(value.ir)

    def change(self, w: Walker, name: str, old: Number, new: Number) -> None:
        if old.ir in self._borrowed and not w.frame.is_ours:
            self._borrowed.add(new.ir)
            self._changes.setdefault(w.frame.node, (name, w.places(), []))[2].append(new.ir)

    def check(self, live: set[Instruction]) -> None:
        for name, places, results in self._changes.values():
            kept = [result for result in results if not result.erased]
            if kept and live.isdisjoint(kept):
                raise CompileError(
                    f"{name} is a copy, so this change is lost; return it, or store it back",
                    *places,
                )
