"""Copies a module."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from spvbuild.ir.model import NO_TYPE, Block, Function, Instruction, Module, link


def clone(module: Module, with_bodies: bool = True) -> tuple[Module, dict[Any, Any]]:
    """The copy, and the copy of each instruction. Without bodies, its functions are empty."""
    sections = ["imports", "memory_model", "entry_points", "execution_modes", "debug"]
    copies: dict[Any, Any] = {}
    for found in [*(i for name in sections for i in getattr(module, name)), *module.globals]:
        copies[found] = Instruction(found.op)
    for function in module.functions:
        twin = copies[function] = Function()
        for parameter in function.parameters if with_bodies else ():
            copies[parameter] = Instruction(parameter.op)
            twin.parameters.append(copies[parameter])
        for block in function.blocks if with_bodies else ():
            label = copies[block] = Block()
            label.function, twin.blocks[label] = twin, None
            for found in block.instructions():
                copy = copies[found] = Instruction(found.op)
                link(copy, before=label)

    get = copies.get
    for original, copy in copies.items():
        copy.type, copy.line, copy.name = get(original.type, NO_TYPE), original.line, original.name
        copy.operands = [get(operand, operand) for operand in original.operands]
        copy.users = {copies[user]: None for user in original.users if user in copies}
        copy.member_names = original.member_names
        if original.decorations:
            copy.decorations = tuple(
                found._replace(operands=tuple(get(o, o) for o in found.operands))
                for found in original.decorations
            )
    parts: dict[str, Any] = {name: [copies[i] for i in getattr(module, name)] for name in sections}
    return replace(
        module,
        capabilities=module.capabilities[:],
        extensions=module.extensions[:],
        globals={copies[found]: None for found in module.globals},
        functions=[copies[function] for function in module.functions],
        **parts,
    ), copies
