"""Making, taking apart and choosing composites."""

from __future__ import annotations

from spvbuild.analysis.validity.signatures.wants import count_of
from spvbuild.analysis.validity.subject import Faults, Subject, is_core, named
from spvbuild.ir import Instruction, Op
from spvbuild.ir.types import SCALARS, lanes_of, scalar_of

_MAKE = named(Op, "CompositeConstruct ConstantComposite SpecConstantComposite")
_COMPOSITES = named(Op, "TypeVector TypeMatrix TypeArray TypeStruct")


def faults(subject: Subject) -> Faults:
    for instruction in subject.core_instructions:
        if problem := _problem(instruction, subject):
            yield instruction, problem


def _problem(instruction: Instruction, subject: Subject) -> str | None:
    op, type, operands = instruction.op, instruction.type, instruction.operands
    if op in (Op.Load, Op.CompositeConstruct) and subject.holds(type, Op.TypeRuntimeArray):
        return "gives a runtime array, which is no value"
    if op in (Op.CompositeExtract, Op.CompositeInsert) and isinstance(operands[-1], Instruction):
        return "has no index"
    if op in _MAKE and type.op == Op.TypeCooperativeMatrixKHR and len(operands) != 1:
        return "must fill a cooperative matrix with one number"
    if not is_core(type.op):
        return None
    if op in _MAKE and (type.op not in _COMPOSITES or len(operands) == 1 < count_of(type)):
        return "does not make a composite of parts"
    if op == Op.Select and subject.module.version < (1, 4) and type.op != Op.TypePointer:
        is_lanewise = scalar_of(type).op in SCALARS and lanes_of(type) == lanes_of(operands[0].type)
        return None if is_lanewise else "needs SPIR-V 1.4 to choose a whole composite"
    return None
