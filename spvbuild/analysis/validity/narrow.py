"""Numbers of 8 and 16 bits, which some capabilities let a module only load, convert and store."""

from __future__ import annotations

from spvbuild.analysis import memory
from spvbuild.analysis.validity.subject import Faults, Subject, named
from spvbuild.analysis.validity.variables import INTERFACE, UNSHARED
from spvbuild.ir import Instruction, Op, StorageClass
from spvbuild.ir.grammar import enum_name
from spvbuild.ir.types import NARROW_ARITHMETIC, pointee_of, storage_of

_CONVERSIONS = named(Op, "UConvert SConvert FConvert CopyObject")
_USES = _CONVERSIONS | {Op.Store}
_STORAGE_NEEDS = {
    StorageClass.StorageBuffer: "StorageBuffer{}BitAccess",
    StorageClass.Uniform: "UniformAndStorageBuffer{}BitAccess",
    StorageClass.PushConstant: "StoragePushConstant{}",
    StorageClass.Workgroup: "WorkgroupMemoryExplicitLayout{}BitAccessKHR",
}


def faults(subject: Subject) -> Faults:
    for kind, capability in NARROW_ARITHMETIC.items():
        if capability in subject.capabilities:
            continue
        arithmetic = enum_name("Capability", capability)
        for variable in subject.variables:
            if kind in subject.kinds_in(pointee_of(variable)):
                yield from subject.require(variable, _needs(variable, kind[1], arithmetic))
        for instruction in subject.core_instructions:
            if kind in subject.kinds_in(instruction.type) and not _is_only_moved(instruction):
                yield from subject.require(instruction, arithmetic)


def _needs(variable: Instruction, width: int, arithmetic: str) -> str:
    storage = storage_of(variable)
    if memory.is_storage_buffer(variable):
        storage = StorageClass.StorageBuffer
    if storage in INTERFACE and width == 16:
        return "StorageInputOutput16"
    return arithmetic if storage in UNSHARED else _STORAGE_NEEDS.get(storage, "").format(width)


def _is_only_moved(value: Instruction) -> bool:
    is_aggregate = value.type.op in (Op.TypeArray, Op.TypeStruct)
    is_moved = value.op in _CONVERSIONS or (value.op == Op.Load and not is_aggregate)
    return is_moved and all(user.op in _USES for user in value.users)
