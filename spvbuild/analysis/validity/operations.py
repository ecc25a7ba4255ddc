"""Each instruction is in its place, takes values, and has the signature that its opcode asks for.

Every opcode that a device is made for has a rule here or in `ir.verify`. The rest belong to
capabilities that a launch refuses before it calls the driver, and get only the general rules.
"""

from __future__ import annotations

from collections.abc import Sequence

from spvbuild.analysis.validity import signatures
from spvbuild.analysis.validity.signatures.wants import ANY_CONSTANTS, Row, Want, unmet
from spvbuild.analysis.validity.subject import Faults, Subject, is_core, named
from spvbuild.analysis.validity.types import HOLD_NO_DATA
from spvbuild.ir import Block, Function, Instruction, Module, Op, intrinsics
from spvbuild.ir.grammar import EXTENDED_NAMES, FORMS, opcodes_in
from spvbuild.ir.model import NO_TYPE
from spvbuild.ir.type_rules import is_well_typed
from spvbuild.ir.types import lanes_of, width_of

_EXTENDED = (Op.ExtInst, Op.ExtInstWithForwardRefsKHR)
_MARK_NAMES = {
    intrinsics.LIMIT: "Limit",
    intrinsics.UNCHECKED: "Unchecked",
    intrinsics.REQUIRE: "Require",
}
_TAKE_TYPES = {op for op, form in FORMS.items() if "Untyped" in form.name}
_TAKE_TYPES |= named(Op, "CooperativeMatrixLengthKHR CooperativeMatrixLengthNV AbortKHR")
_TAKE_BLOCKS = opcodes_in("Control-Flow")
_NOT_IN_BLOCKS = ANY_CONSTANTS | {Op.FunctionParameter}
_BROADCASTS = named(Op, "GroupNonUniformBroadcast GroupNonUniformQuadBroadcast")
_FOREIGN_TYPES = named(Op, "TypeVectorIdEXT TypeCooperativeMatrixNV TypeUntypedPointerKHR")
"""Their extensions give many core instructions other signatures."""
_ELEMENTWISE = opcodes_in("Arithmetic", "Bit", "Conversion", "Relational_and_Logical")
_ATOMICS, _INTEGER_DOTS = opcodes_in("Atomic"), range(Op.SDot, Op.SUDotAccSat + 1)
_FLOAT_ATOMICS = {
    Op.AtomicFAddEXT: "AtomicFloat{}AddEXT",
    Op.AtomicFMinEXT: "AtomicFloat{}MinMaxEXT",
    Op.AtomicFMaxEXT: "AtomicFloat{}MinMaxEXT",
}
_SPECIALIZED = {*range(Op.LogicalEqual, Op.SLessThanEqual + 1)}
_SPECIALIZED |= {*range(Op.ShiftRightLogical, Op.Not + 1)}
_SPECIALIZED |= named(Op, "SNegate IAdd ISub IMul UDiv SDiv UMod SRem SMod SConvert FConvert")
_SPECIALIZED |= named(Op, "UConvert QuantizeToF16 VectorShuffle CompositeExtract CompositeInsert")
_SPECIALIZED |= named(Op, "CooperativeMatrixLengthKHR CooperativeMatrixLengthNV")


def faults(subject: Subject) -> Faults:
    yield from _global_faults(subject.module)
    for instruction in subject.body:
        is_first_block = instruction.block is instruction.block.function.entry
        if instruction.op in _NOT_IN_BLOCKS or (instruction.op == Op.Phi and is_first_block):
            yield instruction, "is out of place in its block"
        needs_constant = instruction.op in _BROADCASTS and subject.module.version < (1, 5)
        if needs_constant and instruction.operands[-1].op not in ANY_CONSTANTS:
            yield instruction, "needs SPIR-V 1.5 to broadcast from a lane that is not constant"
        if instruction.op in _EXTENDED:
            yield from _extended_faults(instruction)
        else:
            yield from _value_faults(instruction, instruction.references())
            yield from _core_faults(instruction)
            yield from subject.require(instruction, _needs(instruction))


def _global_faults(module: Module) -> Faults:
    defined = {*module.imports, *module.debug}
    for found in module.globals:
        if found.op == Op.SpecConstantOp:
            yield from _specialized_faults(found)
        elif found.op in _EXTENDED:
            if not _set_of(found).startswith("NonSemantic."):
                yield found, "is outside any function"
            may_look_ahead = found.op != Op.ExtInst or "DebugInfo" in _set_of(found)
            if not defined.issuperset(
                [found.type, *([] if may_look_ahead else found.references())]
            ):
                yield found, "uses what is not defined before it"
        defined.add(found)


def _set_of(extended: Instruction) -> str:
    imported = extended.operands[0]
    return str(imported.operands[0]) if imported.op == Op.ExtInstImport else ""


def _value_faults(instruction: Instruction, operands: list[Instruction]) -> Faults:
    op = instruction.op
    if instruction.type.op in HOLD_NO_DATA and op != Op.FunctionCall:
        yield instruction, "has a result type that holds no data"
    for operand in operands if op not in _TAKE_TYPES else ():
        if isinstance(operand, Function):
            is_sound = not is_core(op) or (op == Op.FunctionCall and operand not in operands[1:])
        elif isinstance(operand, Block):
            is_sound = op in _TAKE_BLOCKS
        else:
            is_sound = operand.type is not NO_TYPE and operand.type.op not in HOLD_NO_DATA
        if not is_sound:
            yield instruction, f"uses {operand}, which is not a value"


def _core_faults(instruction: Instruction) -> Faults:
    op, wants = instruction.op, signatures.BY_OPCODE.get(instruction.op, ())
    if instruction.type.op == Op.TypeCooperativeMatrixKHR and op in _ELEMENTWISE:
        if is_core(op) and op not in signatures.ON_COOPERATIVE_MATRICES:
            yield instruction, "cannot give a cooperative matrix"
        wants = signatures.ON_COOPERATIVE_MATRICES.get(op, wants)
    yield from _signature_faults(instruction, wants, instruction.operands)


def _needs(instruction: Instruction) -> str:
    """The capabilities that follow from its types, which the grammar cannot say."""
    op, operands = instruction.op, instruction.operands
    if op in _INTEGER_DOTS:
        type = operands[0].type
        if type.op == Op.TypeInt:
            return "DotProductInput4x8BitPacked"
        is_of_four_bytes = type.op == Op.TypeVector and (lanes_of(type), width_of(type)) == (4, 8)
        return "DotProductInputAll" + " DotProductInput4x8Bit" * is_of_four_bytes
    if op in _ATOMICS:
        type = operands[-1].type if op == Op.AtomicStore else instruction.type
        if type.op == Op.TypeVector:
            return "AtomicFloat16VectorNV"
        if type.op == Op.TypeInt and width_of(type) == 64:
            return "Int64Atomics"
        if type.op == Op.TypeFloat and op in _FLOAT_ATOMICS:
            return _FLOAT_ATOMICS[op].format(max(width_of(type), 16))
    return ""


def _extended_faults(instruction: Instruction) -> Faults:
    set_name, (_, number, *operands) = _set_of(instruction), instruction.operands
    if set_name.startswith("NonSemantic."):
        return
    names = (
        _MARK_NAMES if set_name == intrinsics.INTRINSIC_SET else EXTENDED_NAMES.get(set_name, {})
    )
    name = names.get(number, str(number))
    wants = signatures.BY_FUNCTION_NAME.get(name, ())
    if not wants:
        yield instruction, f"calls {name}, which its instruction set does not have"
    if len(operands) != len(wants) - 1:
        yield instruction, f"gives {name} the wrong number of operands: it takes {len(wants) - 1}"
    if set_name != intrinsics.INTRINSIC_SET:  # They take strings.
        yield from _value_faults(instruction, operands)
    for _, problem in _signature_faults(instruction, wants, operands):
        yield instruction, f"({name}) {problem}"


def _specialized_faults(constant: Instruction) -> Faults:
    op, *operands = constant.operands
    if op not in _SPECIALIZED:
        yield constant, f"cannot compute Op{FORMS[op].name}"
    plain = Instruction(op, constant.type, operands)
    values = plain.references() if op not in _TAKE_TYPES else []
    if any(value.op not in ANY_CONSTANTS and value.op != Op.Undef for value in values):
        yield constant, "is made of what is not a constant"
    if not is_well_typed(plain):
        yield constant, "has operands of the wrong type or number"
    if op in (Op.SConvert, Op.FConvert, Op.QuantizeToF16):  # Compilers are loose about signs here.
        for _, problem in _signature_faults(plain, signatures.BY_OPCODE[op], operands):
            yield constant, problem


def _signature_faults(instruction: Instruction, wants: Sequence[Want], operands: Row) -> Faults:
    row = [instruction, *operands]
    if found := unmet(wants, row, row):
        at, want = found
        if not any(x.type.op in _FOREIGN_TYPES for x in (instruction, *instruction.references())):
            what = f"operand {at}" if at else "result"
            yield instruction, f"has the wrong type: its {what} must be {want.words}"
