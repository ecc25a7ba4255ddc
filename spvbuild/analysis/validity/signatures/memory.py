"""Pointers, copies and atomics."""

from __future__ import annotations

from spvbuild.analysis.validity.signatures import wants as w
from spvbuild.analysis.validity.signatures.wants import (
    ANY,
    FIRST,
    FLOAT,
    FLOATS,
    INT,
    POINTEE,
    POINTER,
    SAME,
    Signatures,
    Want,
)
from spvbuild.ir import Instruction, Op, StorageClass
from spvbuild.ir.types import length_of, pointee_of, storage_of

_READ_ONLY = (StorageClass.Input, StorageClass.PushConstant, StorageClass.UniformConstant)
_SHARED = (StorageClass.Uniform, StorageClass.StorageBuffer, StorageClass.Workgroup)
_SHARED_BY_EXTENSIONS = (StorageClass.PhysicalStorageBuffer, StorageClass.TaskPayloadWorkgroupEXT)


def _is_shared(pointer: Instruction, _: w.Row) -> bool:
    return storage_of(pointer) in (*_SHARED, *_SHARED_BY_EXTENSIONS, StorageClass.Image)


def _match_but_for_layout(source: Instruction, row: w.Row) -> bool:
    pending, seen = [(source.type, row[0].type)], set()
    while pending:
        a, b = both = pending.pop()
        if a is b or both in seen:
            continue
        seen.add(both)
        if (
            a.op != b.op
            or a.op not in (Op.TypeArray, Op.TypeStruct)
            or length_of(a) != length_of(b)
        ):
            return False
        count = 1 if a.op == Op.TypeArray else None
        pending += zip(a.operands[:count], b.operands[:count], strict=True)
    return bool(seen)


WRITABLE = POINTER & Want(
    "to memory that can be written", lambda x, _: storage_of(x) not in _READ_ONLY
)
SHARED = POINTER & Want("to memory that invocations share", _is_shared)
_HELD = w.same(POINTEE)
_WHOLE = INT & w.bits(32, 64)
_TO_WHOLE, _TO_NUMBER = (SHARED & w.pointer_to(held) for held in (_WHOLE, _WHOLE | FLOAT))
_TO_STRUCT = Want("to a struct", lambda x, _: pointee_of(x).op == Op.TypeStruct)

SIGNATURES: Signatures = {
    "Store": (ANY, WRITABLE),
    "CopyMemory": (ANY, WRITABLE, POINTER & w.pointer_to(_HELD)),
    "CopyLogical": (ANY, Want("of another type with the same shape", _match_but_for_layout)),
    "ArrayLength": (INT & w.UNSIGNED & w.bits(32, 64), POINTER & _TO_STRUCT),
    "PtrAccessChain": (POINTER, SHARED),
    "PtrEqual PtrNotEqual": (w.BOOL, SHARED, w.same(FIRST)),
    "PtrDiff": (INT, SHARED, w.same(FIRST)),
    # After an atomic's pointer come its scope and its semantics.
    "AtomicLoad": (_HELD, _TO_NUMBER),
    "AtomicStore": (ANY, _TO_NUMBER, ANY, ANY, _HELD),
    "AtomicExchange": (_HELD, SHARED & w.pointer_to(_WHOLE | FLOATS), ANY, ANY, SAME),
    "AtomicCompareExchange": (_HELD, _TO_WHOLE, ANY, ANY, ANY, SAME, SAME),
    "AtomicIIncrement AtomicIDecrement": (_HELD, _TO_WHOLE),
    "AtomicIAdd AtomicISub AtomicAnd AtomicOr AtomicXor": (_HELD, _TO_WHOLE, ANY, ANY, SAME),
    "AtomicSMin AtomicUMin AtomicSMax AtomicUMax": (_HELD, _TO_WHOLE, ANY, ANY, SAME),
    "AtomicFAddEXT AtomicFMinEXT AtomicFMaxEXT": (FLOATS & _HELD, SHARED, ANY, ANY, SAME),
}
