"""Writes the operations that take a float operation's place."""

from __future__ import annotations

from spvbuild.ir import Editor, Instruction
from spvbuild.ir.types import lanes_of


class Formula:
    """Its operations go just before the original, and have as many lanes."""

    def __init__(self, original: Instruction, edit: Editor) -> None:
        self._original, self._edit, self._type = original, edit, original.type
        self._truth = edit.vector_type(edit.bool_type(), lanes_of(original.type))

    def _float(self, operation: int, *operands: Instruction) -> Instruction:
        """As exact as the original must be."""
        made = self._edit.operation(self._original, operation, self._type, *operands)
        self._edit.copy_attributes(self._original, made)
        return made

    def _test(self, op: int, *operands: Instruction) -> Instruction:
        return self._edit.insert(self._original, op, self._truth, *operands)
