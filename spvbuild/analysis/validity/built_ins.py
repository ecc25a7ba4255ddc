"""The built-ins of compute shaders."""

from __future__ import annotations

import math
from collections.abc import Iterable

from spvbuild.analysis import memory
from spvbuild.analysis.validity.signatures.wants import ANY, CONSTANT, INTS, WORD, bits, lanes
from spvbuild.analysis.validity.subject import Faults, Subject, named
from spvbuild.analysis.validity.variables import INTERFACE
from spvbuild.ir import BuiltIn, Decoration, ExecutionModel, Instruction, Op, StorageClass
from spvbuild.ir.grammar import enum_name
from spvbuild.ir.types import bits_of, pointee_of, storage_of

_THREE, _FOUR = (INTS & bits(32) & lanes(count) for count in (3, 4))
_OF_WORKGROUPS = {
    "NumWorkgroups WorkgroupSize WorkgroupId LocalInvocationId GlobalInvocationId": _THREE,
    "LocalInvocationIndex NumSubgroups SubgroupId": WORD,
}
_OF_ANY_STAGE = {
    "SubgroupSize SubgroupLocalInvocationId DeviceIndex": WORD,
    "SubgroupEqMask SubgroupGeMask SubgroupGtMask SubgroupLeMask SubgroupLtMask": _FOUR,
    "CoreIDARM CoreCountARM CoreMaxIDARM WarpIDARM WarpMaxIDARM": WORD,
    "WarpsPerSMNV SMCountNV WarpIDNV SMIDNV": WORD,
    "TileOffsetQCOM TileDimensionQCOM TileApronSizeQCOM SamplerHeapEXT ResourceHeapEXT": ANY,
    "RemainingRecursionLevelsAMDX ShaderIndexAMDX": ANY,
}
_TYPES = {
    built_in: want
    for names, want in (_OF_WORKGROUPS | _OF_ANY_STAGE).items()
    for built_in in named(BuiltIn, names)
}
_NEED_WORKGROUPS = named(BuiltIn, " ".join(_OF_WORKGROUPS))


def faults(subject: Subject) -> Faults:
    for target in (*subject.module.globals, *subject.variables):
        for kind, operands, member in target.decorations:
            if kind == Decoration.BuiltIn and not _suits(target, member, operands[0]):
                yield target, f"has the wrong type for {enum_name('BuiltIn', operands[0])}"
        members = {d.member for d in target.decorations if d.kind == Decoration.BuiltIn} - {None}
        if members and len(members) != len(target.operands):
            yield target, "has some members that are built-ins, and some that are not"


def is_workgroup_size(sizes: Iterable[int | None]) -> bool:
    """None stands for a size that specialization decides."""
    return 0 < math.prod(size for size in sizes if size is not None) < 1 << 32


def _suits(target: Instruction, member: int | None, built_in: int) -> bool:
    want = _TYPES.get(built_in, ANY)
    if member is not None:
        return built_in != BuiltIn.WorkgroupSize and want.holds(target.operands[member], ())
    if built_in == BuiltIn.WorkgroupSize:
        is_sound = (CONSTANT & want).holds(target, ()) and target.op != Op.ConstantNull
        return is_sound and is_workgroup_size(map(bits_of, target.references()))
    if target.op != Op.Variable:
        return target.op == Op.UntypedVariableKHR
    if want is ANY:
        return built_in in _TYPES or storage_of(target) in INTERFACE
    return storage_of(target) == StorageClass.Input and want.holds(pointee_of(target), ())


def stage_faults(point: Instruction, variables: list[Instruction], has_workgroups: bool) -> Faults:
    is_compute, seen = point.operands[0] == ExecutionModel.GLCompute, set()
    for variable in dict.fromkeys(v for v in variables if v.op == Op.Variable):
        # If any member of a struct is a built-in, all are.
        type = memory.resource_type(variable)
        of_members = type.decorations if type.is_decorated(Decoration.BuiltIn, 0) else ()
        found = [
            d.operands[0] for d in variable.decorations + of_members if d.kind == Decoration.BuiltIn
        ]
        if is_compute and storage_of(variable) == StorageClass.Input and not found:
            yield variable, "is a compute shader's input, and no built-in"
        for built_in in found:
            name = enum_name("BuiltIn", built_in)
            if (is_compute and built_in not in _TYPES) or (
                not has_workgroups and built_in in _NEED_WORKGROUPS
            ):
                yield point, f"uses {name}, which its stage lacks"
            if is_compute and built_in in seen and storage_of(variable) == StorageClass.Input:
                yield point, f"has two variables for {name}"
            seen.add(built_in)
