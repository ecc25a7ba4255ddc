"""Cooperative loads and stores that are not aligned as Vulkan demands. They move garbage."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from spvbuild.ir import Instruction, Op, StorageClass
from spvbuild.ir.semantics import Components
from spvbuild.ir.types import SCALARS, lanes_of, part_of, pointee_of, storage_of, width_of
from spvbuild.runtime.simulator.batch import GROUP
from spvbuild.runtime.simulator.builder import RULES, Builder, Rule, Value
from spvbuild.runtime.simulator.elements import per_element
from spvbuild.runtime.simulator.machine import BOOL, INDEX, Register, constant
from spvbuild.runtime.simulator.operations.matrices import COLUMN_MAJOR
from spvbuild.runtime.simulator.pointers import Pointer

_MAX_ALIGNMENT = 16
"""A matrix is aligned to this, or to one of its rows or columns if that is shorter."""


def matrix_rules(variables: Sequence[Instruction]) -> dict[int, Rule]:
    """For a module with these global variables."""
    shared = [each for each in variables if storage_of(each) == StorageClass.Workgroup]

    def load(build: Builder, first: Pointer, *rest: Any) -> Value:
        matrix = RULES[Op.CooperativeMatrixLoadKHR](build, first, *rest)
        return _defined_if(build, _is_aligned(build, shared, build.at.type, first, *rest), matrix)

    def store(build: Builder, first: Pointer, matrix: Value, *rest: Any) -> None:
        is_aligned = _is_aligned(build, shared, build.at.operands[1].type, first, *rest)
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
    place, element = first.place, first.layout.type
    line = build.number(matrix.operands[2 if build.number(order) == COLUMN_MAJOR else 3])
    alignment = min(line * width_of(matrix.operands[0]) // 8, _MAX_ALIGNMENT)
    if place.region.kind == "shared":
        base = constant(INDEX, _worst_offset(build, place.variable, shared))
    else:
        (base,) = per_element(build, [place], _binding_offset, [], [INDEX])
    indices = [index for index in place.indices if index.register is not GROUP]
    stride = rest[0] if rest and isinstance(rest[0], Register) else constant(INDEX, 0)

    def is_aligned(base: Components, stride: Components, *values: Components) -> Any:
        steps = zip(values, indices, strict=True)
        address = base + first.layout.offset + sum(v.astype(INDEX) * i.stride for v, i in steps)
        apart = stride.astype(INDEX) * (lanes_of(element) * width_of(element) // 8)
        return (address % alignment == 0) & (apart % alignment == 0)

    return build.compute(is_aligned, [base, stride, *(i.register for i in indices)], [BOOL])[0]


def _binding_offset(bound: Any, at: int) -> list[Components]:
    return [np.array([bound.elements[at].offset])]


def _worst_offset(build: Builder, variable: Instruction, shared: Sequence[Instruction]) -> int:
    """The driver orders the variables, so any one of the others may come just before it."""
    _, alignment = _packed(build, pointee_of(variable))
    sizes = [_packed(build, pointee_of(other))[0] for other in shared if other is not variable]
    offsets = [size + -size % alignment for size in sizes]
    return min(offsets, key=lambda offset: offset & -offset, default=0)


def _packed(build: Builder, type: Instruction) -> tuple[int, int]:
    """The least size and alignment that a driver can give it."""
    if type.op in SCALARS:
        size = 4 if type.op == Op.TypeBool else width_of(type) // 8
        return size, size
    if type.op != Op.TypeStruct:
        size, alignment = _packed(build, part_of(type, 0))
        return size * build.length(type), alignment
    end, widest = 0, 1
    for size, alignment in (_packed(build, member) for member in type.operands):
        end, widest = end + -end % alignment + size, max(widest, alignment)
    return end + -end % widest, widest
