"""Scopes, memory semantics and the operands of a memory access."""

from __future__ import annotations

from spvbuild.analysis.validity.signatures.memory import SHARED
from spvbuild.analysis.validity.signatures.wants import CONSTANT, WORD
from spvbuild.analysis.validity.subject import Faults, Subject, named, needs_of, operands_of_kind
from spvbuild.ir import Instruction, Op, StorageClass
from spvbuild.ir.grammar import ENUM_NAMES, opcodes_in
from spvbuild.ir.names import MemoryAccess, Scope
from spvbuild.ir.names import MemorySemantics as Semantics
from spvbuild.ir.types import bits_of, storage_of

_ATOMICS, _SUBGROUP = opcodes_in("Atomic"), opcodes_in("Non-Uniform")
_STORES = named(Op, "Store CooperativeMatrixStoreKHR")
_LOADS = named(Op, "Load CooperativeMatrixLoadKHR")
_ACQUIRES = Semantics.Acquire | Semantics.AcquireRelease
_RELEASES = Semantics.Release | Semantics.AcquireRelease
_ORDERINGS = _ACQUIRES | _RELEASES | Semantics.SequentiallyConsistent
_MEMORIES = sum(named(Semantics, "UniformMemory WorkgroupMemory ImageMemory OutputMemory"))
_LACKED = "has a scope or memory semantics that Vulkan lacks"


def faults(subject: Subject) -> Faults:
    rules = {"IdScope": _scope_faults, "IdMemorySemantics": _semantics_faults}
    for instruction in subject.body:
        for kind, rule in rules.items():
            for at in operands_of_kind(instruction, kind):
                value = instruction.operands[at]
                if not _is_known(value, subject):
                    yield instruction, f"{_LACKED}: one that is no constant of 32 bits"
                if (bits := bits_of(value)) is not None:
                    yield from rule(instruction, at, bits, subject)
        masked = [instruction.operands[at:] for at in operands_of_kind(instruction, "MemoryAccess")]
        if not masked and instruction.op in (Op.Load, Op.Store):
            masked = [[0]]
        for operands in masked:
            if problem := _access_problem(instruction, *operands):
                yield instruction, problem


def _is_known(value: Instruction, subject: Subject) -> bool:
    if value.op != Op.Constant and not subject.has("CooperativeMatrixKHR CooperativeMatrixNV"):
        return False
    return (WORD & CONSTANT).holds(value, ())


def _scope_faults(instruction: Instruction, at: int, scope: int, subject: Subject) -> Faults:
    op = instruction.op
    is_for_memory = op == Op.MemoryBarrier or at > 0
    if op == Op.ReadClockKHR:
        allowed = {Scope.Device, Scope.Subgroup}
    elif is_for_memory:
        allowed = set(ENUM_NAMES["Scope"]) - {Scope.CrossDevice}
    else:
        allowed = {Scope.Subgroup} if op in _SUBGROUP else {Scope.Subgroup, Scope.Workgroup}
    if scope not in allowed:
        yield instruction, f"{_LACKED}: the scope {scope}"
    yield from subject.require(instruction, " ".join(needs_of("Scope", scope).capabilities))
    if is_for_memory and scope == Scope.Device and subject.has("VulkanMemoryModel"):
        yield from subject.require(instruction, "VulkanMemoryModelDeviceScope")


def _semantics_faults(instruction: Instruction, at: int, bits: int, subject: Subject) -> Faults:
    """An atomic may have an ordering and no memory, or the reverse: compilers long wrote both."""
    op, ordering, before = instruction.op, bits & _ORDERINGS, bits_of(instruction.operands[at - 1])
    is_for_failure = op == Op.AtomicCompareExchange and at == 3
    is_strict = op in (Op.AtomicLoad, Op.AtomicStore) or subject.has("VulkanMemoryModel")
    mistakes = {
        "a bit that has no meaning": bits >> 16,
        "two orderings": ordering.bit_count() > 1,
        "sequential consistency": is_strict and ordering == Semantics.SequentiallyConsistent,
        "a load that releases": (op == Op.AtomicLoad or is_for_failure) and bits & _RELEASES,
        "a store that acquires": op == Op.AtomicStore and bits & _ACQUIRES,
        "a barrier with no ordering": op == Op.MemoryBarrier and not ordering,
        "a barrier for no memory": op not in _ATOMICS and ordering and not bits & _MEMORIES,
        "a volatile barrier": op not in _ATOMICS and bits & Semantics.Volatile,
        "MakeAvailable with no release": bits & Semantics.MakeAvailable and not bits & _RELEASES,
        "MakeVisible with no acquire": bits & Semantics.MakeVisible and not bits & _ACQUIRES,
        "an ordering only for failure": is_for_failure and ordering and before == 0,
        "one invocation ordered": not is_for_failure and ordering and before == Scope.Invocation,
    }
    for words, is_made in mistakes.items():
        if is_made:
            yield instruction, f"{_LACKED}: {words}"
    if bits >= Semantics.OutputMemory:
        yield from subject.require(instruction, "VulkanMemoryModel")


def _access_problem(instruction: Instruction, mask: int, alignment: int = 1, *_: int) -> str | None:
    op, pointer = instruction.op, instruction.operands[0]
    available, visible = MemoryAccess.MakePointerAvailable, MemoryAccess.MakePointerVisible
    if mask & MemoryAccess.Aligned:
        if alignment.bit_count() != 1:
            return "has an alignment that is no power of two"
    elif op in (Op.Load, Op.Store) and storage_of(pointer) == StorageClass.PhysicalStorageBuffer:
        return "goes through an address, and is not Aligned"
    if (op in _LOADS and mask & available) or (op in _STORES and mask & visible):
        return "makes a load available, or a store visible"
    if not mask & MemoryAccess.NonPrivatePointer:
        return "lacks NonPrivatePointer" if mask & (available | visible) else None
    is_private = pointer.type.op == Op.TypePointer and not SHARED.holds(pointer, ())
    return "has NonPrivatePointer for private memory" if is_private else None
