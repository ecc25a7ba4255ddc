"""Every enumerant is known, and has the capability, version or extension that it needs."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from spvbuild.ir import BuiltIn, Instruction, Module, Op, grammar
from spvbuild.ir.grammar import ENUM_NAMES, ENUM_VALUES, FORMS, MASKS, operand_kinds, set_bits
from spvbuild.ir.sections import flatten

# Compilers declare these for every vertex shader, and the specification asks only for their use.
_EXEMPT = {("BuiltIn", BuiltIn.ClipDistance), ("BuiltIn", BuiltIn.CullDistance)}
_EXEMPT |= {("BuiltIn", BuiltIn.PointSize)}
_EXEMPT |= {("GroupOperation", way) for way in range(3)}  # AMD's extensions use these without.
_ONLY_IN_OPENCL = {"Kernel", "Addresses", "Linkage"}


@cache
def _needs() -> dict[tuple[str, int], tuple[set[str], str, set[str]]]:
    rows = json.loads(Path(grammar.__file__).with_name("requirements.json").read_bytes())["needs"]
    return {(kind, value): (set(c), version, set(e)) for kind, value, c, version, e in rows}


def capabilities_of(module: Module) -> set[int]:
    """With those that they imply."""
    found = list(module.capabilities)
    for capability in found:
        implied = _needs().get(("Capability", capability), [()])[0]
        found += {ENUM_VALUES["Capability"][name] for name in implied}.difference(found)
    return set(found)


def faults(module: Module) -> Iterator[tuple[Instruction, str]]:
    declared = capabilities_of(module)
    names = {name for name, value in ENUM_VALUES["Capability"].items() if value in declared}
    if "Shader" not in names or names & _ONLY_IN_OPENCL:
        yield module.memory_model[0], "is not for Vulkan, which needs the capability Shader alone"
    seen = set(_EXEMPT)
    for instruction in flatten(module):
        for kind, value in _enumerants(instruction):
            if (kind, value) not in seen:
                seen.add((kind, value))
                if problem := _lack(kind, value, names, module):
                    yield instruction, problem


def _enumerants(instruction: Instruction) -> Iterator[tuple[str, int]]:
    yield "Op", instruction.op
    operands = instruction.operands
    for value, (kind, _) in zip(operands, operand_kinds(instruction.op, operands), strict=False):
        if kind in ENUM_NAMES:
            yield from ((kind, each) for each in (set_bits(value) if kind in MASKS else [value]))
    if instruction.op == Op.SpecConstantOp:
        yield "Op", operands[0]


def _lack(kind: str, value: int, declared: set[str], module: Module) -> str | None:
    if kind != "Op" and value not in ENUM_NAMES[kind]:
        return f"has {value}, which is no {kind}"
    capabilities, version, extensions = _needs().get((kind, value), (set(), "1.0", set()))
    name = FORMS[value].name if kind == "Op" else ENUM_NAMES[kind][value]
    if capabilities and kind != "Capability":
        is_met = capabilities & declared
        return (
            None
            if is_met
            else f"needs the capability {' or '.join(sorted(capabilities))} for {name}"
        )
    is_in_core = version != "None" and version <= "{}.{}".format(*module.version)
    if (
        (extensions or version != "None")
        and not is_in_core
        and not extensions.intersection(module.extensions)
    ):
        return f"needs {' or '.join(sorted(extensions)) or f'SPIR-V {version}'} for {name}"
    return None
