"""Joins modules, since glslang makes one for each entry point."""

from __future__ import annotations

from spvbuild.ir import Editor, Instruction, Module


def link(edit: Editor, other: Module) -> None:
    """Move all of `other` into the editor's module. Equal types and constants become one."""
    module = edit.module
    same = {found: edit.instruction_set(found.operands[0]) for found in other.imports}

    def redirect(instruction: Instruction) -> None:
        instruction.type = same.get(instruction.type, instruction.type)
        edit.set_operands(instruction, [same.get(o, o) for o in instruction.operands])

    for found in other.globals:
        redirect(found)
        declare = edit.declare_new if found.decorations else edit.declare
        same[found] = made = declare(found.op, found.type, *found.operands)
        if found.decorations or found.name:
            edit.copy_attributes(found, made)
        edit.set_operands(found, ())
    for function in other.functions:
        for instruction in (function, *function.parameters, *function.instructions()):
            redirect(instruction)
    for instruction in (*other.entry_points, *other.execution_modes):
        redirect(instruction)
    module.functions += other.functions
    module.entry_points += other.entry_points
    module.execution_modes += other.execution_modes
    for capability in other.capabilities:
        edit.set_capability(capability)
    for extension in other.extensions:
        edit.set_extension(extension)
