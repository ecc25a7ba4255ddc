"""Cooperative matrix loads and stores that move garbage unless they are aligned."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from spvbuild.ir import Instruction, Op, StorageClass
from spvbuild.ir.semantics import Components
from spvbuild.ir.types import lanes_of, pointee_of, storage_of, width_of
from spvbuild.runtime.simulator.builder import RULES, Builder, Rule, Value
from spvbuild.runtime.simulator.descriptors import per_descriptor
from spvbuild.runtime.simulator.machine import BOOL, GROUP, INDEX, Register, constant
from spvbuild.runtime.simulator.operations.matrices import COLUMN_MAJOR
from spvbuild.runtime.simulator.pointers import Pointer, packed_layout

_MAX_ALIGNMENT = 16
"""A matrix must be aligned to this, or to the size of its row or column if that is less."""


def matrix_rules(variables: Sequence[Instruction]) -> dict[int, Rule]:
    """The rules for cooperative loads and stores, in a module with these global variables."""
    shared = [each for each in variables if storage_of(each) == StorageClass.Workgroup]

    def load(build: Builder, first: Pointer, *rest: Any) -> Value:
        matrix = RULES[Op.CooperativeMatrixLoadKHR](build, first, *rest)
        is_aligned = _is_aligned(build, shared, build.origin.type, first, *rest)
        return _defined_if(build, is_aligned, matrix)

    def store(build: Builder, first: Pointer, matrix: Value, *rest: Any) -> None:
        is_aligned = _is_aligned(build, shared, build.origin.operands[1].type, first, *rest)
        stored = _defined_if(build, is_aligned, matrix)
        RULES[Op.CooperativeMatrixStoreKHR](build, first, stored, *rest)

    return {Op.CooperativeMatrixLoadKHR: load, Op.CooperativeMatrixStoreKHR: store}


def _defined_if(build: Builder, condition: Register, matrix: Value) -> Value:
    return tuple(
        build.compute(lambda x, _: x, [part, condition], [part.dtype], lambda _, holds: holds)[0]
        for part in matrix
    )


def _is_aligned(
    build: Builder,
    shared: Sequence[Instruction],
    matrix: Instruction,
    first: Pointer,
    order: Register,
    *rest: Any,
) -> Register:
    address, element = first.address, first.layout.type
    line = build.literal(matrix.operands[2 if build.literal(order) == COLUMN_MAJOR else 3])
    alignment = min(line * width_of(matrix.operands[0]) // 8, _MAX_ALIGNMENT)
    if address.region.kind == "shared":
        base = constant(INDEX, _worst_offset(build, address.variable, shared))
    else:
        (base,) = per_descriptor(build, [address], _binding_offset, [], [INDEX])
    indices = [index for index in address.indices if index.register is not GROUP]
    stride = rest[0] if rest and isinstance(rest[0], Register) else constant(INDEX, 0)

    def is_aligned(base: Components, stride: Components, *values: Components) -> Any:
        steps = zip(values, indices, strict=True)
        start = base + first.layout.offset + sum(v.astype(INDEX) * i.stride for v, i in steps)
        apart = stride.astype(INDEX) * (lanes_of(element) * width_of(element) // 8)
        return (start % alignment == 0) & (apart % alignment == 0)

    return build.compute(is_aligned, [base, stride, *(i.register for i in indices)], [BOOL])[0]


def _binding_offset(bound: Any, index: int) -> list[Components]:
    return [np.array([bound.elements[index].offset])]


def _worst_offset(build: Builder, variable: Instruction, shared: Sequence[Instruction]) -> int:
    """The least aligned offset of a shared variable, which a driver may put after any other."""
    layouts = {each: packed_layout(build, pointee_of(each), bool_bytes=4) for each in shared}
    alignment = layouts.pop(variable).alignment
    offsets = [other.size + -other.size % alignment for other in layouts.values()]
    return min(offsets, key=lambda offset: offset & -offset, default=0)
