"""The operands of the instructions that no pass looks into, and so `ir.verify` does not."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from spvbuild.ir import Block, Function, Glsl, Instruction, Module, Op, StorageClass
from spvbuild.ir.grammar import ENUM_NAMES, EXTENDED_NAMES, opcodes_in, operand_kinds
from spvbuild.ir.model import NO_TYPE
from spvbuild.ir.names import Dim
from spvbuild.ir.operations import GLSL
from spvbuild.ir.types import (
    NUMBERS,
    bits_of,
    lanes_of,
    pointee_of,
    scalar_of,
    storage_of,
    width_of,
)

_TAKE_TYPES = {Op.ExtInst, Op.ExtInstWithForwardRefsKHR, Op.CooperativeMatrixLengthKHR}
_CORE_END = Op.PtrDiff
"""Later opcodes are extensions', whose operands may be of any sort."""
_READ_ONLY = (StorageClass.Input, StorageClass.PushConstant, StorageClass.UniformConstant)
_ORDERINGS = 0b11110
_AXES = {Dim.Dim1D: 1, Dim.Dim2D: 2, Dim.Dim3D: 3, Dim.Cube: 3, Dim.Buffer: 1}
_GLSL_OPERANDS = {
    2: "Atan2 Pow Modf FMin UMin SMin FMax UMax SMax Step Frexp Ldexp Distance Cross Reflect"
    " InterpolateAtSample InterpolateAtOffset NMin NMax",
    3: "FClamp UClamp SClamp FMix IMix SmoothStep Fma FaceForward Refract NClamp",
}
_OPERAND_COUNT = {
    getattr(Glsl, n): count for count, names in _GLSL_OPERANDS.items() for n in names.split()
}
_ON_INTEGERS = {Glsl.SAbs, Glsl.SSign, Glsl.UMin, Glsl.SMin, Glsl.UMax, Glsl.SMax, Glsl.UClamp}
_ON_INTEGERS |= {Glsl.SClamp, Glsl.FindILsb, Glsl.FindSMsb, Glsl.FindUMsb}
_ON_FLOATS = {*range(Glsl.Round, Glsl.Determinant), *range(Glsl.FMin, Glsl.Frexp)} - _ON_INTEGERS
_ON_FLOATS |= {Glsl.NMin, Glsl.NMax, Glsl.NClamp, Glsl.Cross, Glsl.Normalize, Glsl.Reflect}
_RULES: dict[int, Callable[..., Any]] = {}


def faults(module: Module) -> Iterator[tuple[Instruction, str]]:
    for instruction in (i for function in module.functions for i in function.instructions()):
        op, operands = instruction.op, instruction.operands
        values = [o for o in instruction.references() if not isinstance(o, Block)]
        if op <= _CORE_END and op not in _TAKE_TYPES:
            for value in values[op == Op.FunctionCall :]:
                if (
                    value.type is NO_TYPE
                    or value.type.op == Op.TypeVoid
                    or isinstance(value, Function)
                ):
                    yield instruction, f"uses {value}, which is not a value"
        for value, (kind, _) in zip(operands, operand_kinds(op, operands), strict=False):
            if kind in ("IdScope", "IdMemorySemantics") and not _is_sound(kind, value):
                yield instruction, "has a scope or memory semantics that Vulkan lacks"
        try:
            is_sound = (
                op not in _RULES
                or instruction.type.op == Op.TypeVectorIdEXT
                or _RULES[op](instruction.type, *operands)
            )
        except (
            TypeError,
            AttributeError,
            IndexError,
            ValueError,
        ):  # Not even the right sort of operands.
            is_sound = False
        if not is_sound:
            yield instruction, "has operands of the wrong type or number"


def _is_sound(kind: str, value: Instruction) -> bool:
    bits = bits_of(value)
    if bits is None or value.type.op != Op.TypeInt:
        return value.op in (Op.SpecConstant, Op.SpecConstantOp)
    if kind == "IdScope":
        return bits > 0 and bits in ENUM_NAMES["Scope"]
    return (bits & _ORDERINGS).bit_count() <= 1 and bits < 1 << 16


def _rule(*ops: int) -> Callable[[Callable[..., Any]], None]:
    return lambda rule: _RULES.update(dict.fromkeys(ops, rule))


def _is(kind: int, value: Instruction) -> bool:
    return scalar_of(value.type).op == kind


@_rule(Op.Store)
def _store(_: Instruction, pointer: Instruction, *rest: Any) -> bool:
    return storage_of(pointer) not in _READ_ONLY


@_rule(*opcodes_in("Atomic"))
def _atomic(type: Instruction, pointer: Instruction, *rest: Instruction) -> bool:
    if pointer.type.op == Op.TypeUntypedPointerKHR:
        return True
    held = pointee_of(pointer)
    is_held = type in (held, NO_TYPE) and all(v.type is held for v in rest[2:][-1:])
    is_shared = storage_of(pointer) not in (
        *_READ_ONLY,
        StorageClass.Function,
        StorageClass.Private,
    )
    return (
        pointer.type.op == Op.TypePointer
        and scalar_of(held).op in NUMBERS
        and is_held
        and is_shared
    )


@_rule(Op.Bitcast)
def _bitcast(type: Instruction, value: Instruction) -> bool:
    both = (type, value.type)
    if all(scalar_of(each).op in NUMBERS for each in both):
        return len({lanes_of(each) * width_of(each) for each in both}) == 1
    return any(each.op == Op.TypePointer or each.op > _CORE_END for each in both)


@_rule(Op.VectorExtractDynamic, Op.VectorInsertDynamic)
def _lane(type: Instruction, vector: Instruction, *rest: Instruction) -> bool:
    lane = rest[0].type if rest[1:] else type
    is_whole = not rest[1:] or type is vector.type
    return vector.type.operands[0] is lane and is_whole and rest[-1].type.op == Op.TypeInt


@_rule(Op.Any, Op.All, Op.IsNan, Op.IsInf)
def _test(type: Instruction, value: Instruction) -> bool:
    return scalar_of(type).op == Op.TypeBool and not _is(Op.TypeInt, value)


@_rule(*range(Op.BitFieldInsert, Op.BitCount + 1))
def _on_bits(type: Instruction, *operands: Instruction) -> bool:
    return scalar_of(type).op == Op.TypeInt and all(_is(Op.TypeInt, each) for each in operands)


@_rule(*range(Op.IAddCarry, Op.SMulExtended + 1))
def _in_two_parts(type: Instruction, a: Instruction, b: Instruction) -> bool:
    return type.op == Op.TypeStruct and type.operands == [a.type, b.type]


@_rule(Op.VectorTimesMatrix, Op.MatrixTimesMatrix, Op.OuterProduct, Op.Transpose)
def _of_matrices(type: Instruction, *operands: Instruction) -> bool:
    types = (type, *(each.type for each in operands))
    return all(each.op in (Op.TypeVector, Op.TypeMatrix) for each in types)


@_rule(Op.SampledImage)
def _combined(type: Instruction, image: Instruction, sampler: Instruction) -> bool:
    return type.op == Op.TypeSampledImage and sampler.type.op == Op.TypeSampler


@_rule(Op.ImageTexelPointer)
def _texel_pointer(type: Instruction, image: Instruction, *place: Instruction) -> bool:
    return pointee_of(image).op == Op.TypeImage and all(_is(Op.TypeInt, each) for each in place)


@_rule(Op.ImageSparseRead, Op.ImageSparseFetch, *range(Op.ImageQueryFormat, Op.ImageQueryLod))
def _of_image(type: Instruction, image: Instruction, *rest: Any) -> bool:
    return image.type.op == Op.TypeImage


@_rule(Op.Dot)
def _dot(type: Instruction, a: Instruction, b: Instruction) -> bool:
    return a.type is b.type and a.type.operands[0] is type


@_rule(Op.VectorTimesScalar)
def _scaled(type: Instruction, vector: Instruction, scalar: Instruction) -> bool:
    return vector.type is type and type.operands[0] is scalar.type


@_rule(Op.MatrixTimesVector)
def _transformed(type: Instruction, matrix: Instruction, vector: Instruction) -> bool:
    return matrix.type.operands == [type, lanes_of(vector.type)] and _is(Op.TypeFloat, vector)


@_rule(Op.ImageRead, Op.ImageWrite, Op.ImageFetch)
def _texel(type: Instruction, image: Instruction, at: Instruction, *rest: Any) -> bool:
    texel, dim, _, is_arrayed, is_multisampled, *_ = image.type.operands
    axes = _AXES.get(dim, 2) + (is_arrayed and dim != Dim.Cube)
    value = rest[0].type if type is NO_TYPE else type
    has_sample = any(isinstance(mask, int) and mask & 0x40 for mask in rest)
    is_placed = _is(Op.TypeInt, at) and lanes_of(at.type) >= axes and has_sample == is_multisampled
    return image.type.op == Op.TypeImage and is_placed and scalar_of(value).op == texel.op


@_rule(*range(Op.ImageSampleImplicitLod, Op.ImageFetch), Op.ImageGather, Op.ImageDrefGather)
def _sample(type: Instruction, image: Instruction, at: Instruction, *rest: Any) -> bool:
    return image.type.op == Op.TypeSampledImage and scalar_of(at.type).op in NUMBERS


@_rule(*range(Op.GroupNonUniformIAdd, Op.GroupNonUniformLogicalXor + 1))
def _across(type: Instruction, scope: Instruction, how: int, value: Instruction, *_: Any) -> bool:
    return value.type is type


@_rule(Op.ExtInst)
def _extended(
    type: Instruction, imported: Instruction, function: int, *operands: Instruction
) -> bool:
    if imported.operands != [GLSL]:
        return True
    if function not in EXTENDED_NAMES[GLSL] or len(operands) != _OPERAND_COUNT.get(function, 1):
        return False
    if function in _ON_INTEGERS:
        return all(_is(Op.TypeInt, o) and lanes_of(o.type) == lanes_of(type) for o in operands)
    if function in _ON_FLOATS and type.op < _CORE_END:
        return scalar_of(type).op == Op.TypeFloat and all(o.type is type for o in operands)
    if function in (Glsl.Length, Glsl.Distance):
        return all(type in (o.type, o.type.operands[0]) for o in operands)
    return all(o.type is not NO_TYPE for o in operands)
