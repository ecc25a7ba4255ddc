"""Strips source text and absolute paths from a module. Names and lines stay."""

from __future__ import annotations

from functools import cache
from pathlib import PureWindowsPath

from spvbuild.ir import Editor, Instruction, Line, Op
from spvbuild.ir.grammar import EXTENDED_VALUES
from spvbuild.ir.types import bits_of

_DEBUG_INFO = "NonSemantic.Shader.DebugInfo.100"
_DEBUG_LINE = EXTENDED_VALUES[_DEBUG_INFO]["DebugLine"]


def keep_only_lines(edit: Editor) -> None:
    """Reduce the module's debug information to names and source lines."""
    module = edit.module
    for imported in list(module.imports):
        if imported.operands[0].startswith("NonSemantic.Shader.DebugInfo"):
            _lower_debug_info(imported, edit)
    for note in module.debug[::-1]:
        if note.op != Op.String or not note.users:
            edit.erase(note)
    labels = [block for function in module.functions for block in function.blocks]
    for outside in [*module.globals, *module.functions, *labels]:
        edit.set_line(outside, None)
    for function in module.functions:
        for instruction in function.instructions():
            if (line := instruction.line) and (file := _portable(line.file)) != line.file:
                edit.set_line(instruction, line._replace(file=file))


@cache
def _portable(file: str) -> str:
    path = PureWindowsPath(file)  # It knows both separators.
    return path.name if path.anchor else file


def _lower_debug_info(imported: Instruction, edit: Editor) -> None:
    for function in edit.module.functions:
        for block in function.blocks:
            line = None
            for instruction in block.instructions():
                if instruction.operands[:2] == [imported, _DEBUG_LINE]:
                    line = _line_of(instruction)
                edit.set_line(instruction, line or instruction.line)
    for user in list(imported.users):
        edit.erase(user)
    edit.erase(imported)
    if not any(i.operands[0].startswith("NonSemantic.") for i in edit.module.imports):
        edit.set_extension("SPV_KHR_non_semantic_info", needed=False)
        edit.set_extension("SPV_KHR_relaxed_extended_instruction", needed=False)


def _line_of(debug_line: Instruction) -> Line:
    _, _, source, number, _, column, *_ = debug_line.operands
    return Line(source.operands[2].operands[0], bits_of(number) or 0, bits_of(column) or 0)
