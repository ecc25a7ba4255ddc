"""Instructions with which a front end tells the `bounds` pass about axes and slices.

They are an extended set of our own. `bounds` removes them, so no driver sees one.
"""

from __future__ import annotations

from spvbuild.ir.editor import Editor
from spvbuild.ir.model import Instruction
from spvbuild.ir.names import Op

MARKS = "spvbuild.marks"

LIMIT = 1
"""(position, index, length, array, part) gives `position`, for an access chain to index with.

The access is in bounds if `index` is below `length`, as unsigned. `position` may be another limit;
if all of them hold, the position is within its array. The last two are strings: the array's name,
and in words the axis or slice that `length` is of.
"""
UNCHECKED = 2
"""(position) gives `position`, which is not to be checked."""
REQUIRE = 3
"""(index, length, array, part) is a limit that must hold here, whatever is accessed."""


def mark_of(instruction: Instruction) -> int | None:
    is_mark = instruction.op == Op.ExtInst and instruction.operands[0].operands[0] == MARKS
    return instruction.operands[1] if is_mark else None


def remove_marks(edit: Editor) -> None:
    for imported in [found for found in edit.module.imports if found.operands == [MARKS]]:
        for mark in list(imported.users):
            if mark.operands[1] == REQUIRE:
                edit.erase(mark)
            else:
                edit.replace(mark, mark.operands[2])
        edit.erase(imported)
        for note in edit.module.debug[:]:
            if note.op == Op.String and not note.users:
                edit.erase(note)
