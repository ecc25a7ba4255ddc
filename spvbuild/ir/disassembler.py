"""The disassembler, which writes text that `assemble` and spirv-as can read."""

from __future__ import annotations

import re
from typing import Any

from spvbuild.ir import grammar
from spvbuild.ir.literals import format_number
from spvbuild.ir.model import NO_TYPE, Instruction, Module
from spvbuild.ir.names import Op
from spvbuild.ir.sections import linearize
from spvbuild.ir.writer import literal_type


def disassemble(module: Module) -> str:
    """The module as SPIR-V text, with readable names for its ids."""
    instructions = linearize(module)
    ids = _choose_ids([i for i in instructions if grammar.FORMS[i.op].has_result])
    lines = ["; SPIR-V", "; Version: {}.{}".format(*module.version)]
    for instruction in instructions:
        parts = ["Op" + grammar.FORMS[instruction.op].name]
        if instruction.type is not NO_TYPE:
            parts.append("%" + ids[instruction.type])
        kinds = grammar.operand_kinds(instruction.op, instruction.operands)
        for operand, (kind, _) in zip(instruction.operands, kinds, strict=False):
            is_id = isinstance(operand, Instruction)
            parts.append("%" + ids[operand] if is_id else _literal(instruction, kind, operand))
        result = f"%{ids[instruction]} = " if instruction in ids else ""
        lines.append(f"{result:>15}{' '.join(parts)}")
    return "\n".join(lines) + "\n"


def _literal(instruction: Instruction, kind: str, value: Any) -> str:
    if isinstance(value, str):
        return '"' + re.sub(r'(["\\])', r"\\\1", value) + '"'
    if type := literal_type(instruction, kind):
        return format_number(value, type)
    if kind == "LiteralSpecConstantOpInteger":
        return grammar.FORMS[value].name
    if kind == "LiteralExtInstInteger":
        set_name = instruction.operands[0].operands[0]
        # Older assemblers know only numbers for the non-semantic sets.
        names = {} if set_name.startswith("NonSemantic.") else grammar.EXTENDED_NAMES[set_name]
        return names.get(value, str(value))
    if kind in grammar.MASKS:
        return "|".join(grammar.enum_name(kind, bit) for bit in grammar.set_bits(value) or [0])
    return grammar.enum_name(kind, value) if kind in grammar.ENUM_NAMES else str(value)


def _choose_ids(results: list[Instruction]) -> dict[Instruction, str]:
    ids: dict[Instruction, str] = {}
    taken = set()
    for number, result in enumerate(results, 1):
        wanted = re.sub(r"\W", "_", result.name or _describe(result, ids), flags=re.ASCII)[:48]
        if not wanted or wanted[0].isdigit():
            wanted = str(number)
        while wanted in taken:
            wanted += f"_{number}"
        taken.add(wanted)
        ids[result] = wanted
    return ids


def _describe(result: Instruction, ids: dict[Instruction, str]) -> str:
    """A name for a type or constant that says what it is."""
    op, operands = result.op, result.operands
    if op in (Op.TypeVoid, Op.TypeBool):
        return "void" if op == Op.TypeVoid else "bool"
    if op in (Op.ConstantTrue, Op.ConstantFalse):
        return "true" if op == Op.ConstantTrue else "false"
    if op == Op.TypeInt:
        return f"{'i' if operands[1] else 'u'}{operands[0]}"
    if op == Op.TypeFloat:
        return f"f{operands[0]}"
    if op == Op.TypeVector:
        return f"{ids.get(operands[0], '')}x{operands[1]}"
    if op == Op.TypePointer:
        return f"ptr_{grammar.enum_name('StorageClass', operands[0])}_{ids.get(operands[1], '')}"
    if op == Op.Constant:
        value = format_number(operands[0], result.type).replace("-", "n")
        return f"{ids.get(result.type, '')}_{value}"
    return ""
