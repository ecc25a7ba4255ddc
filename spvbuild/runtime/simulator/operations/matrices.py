"""Cooperative matrices. In row-major order, lane `l` of `n` holds elements `l`, `l + n`, ..."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from spvbuild.errors import DeviceError
from spvbuild.ir import Instruction, Op
from spvbuild.ir.names import Scope
from spvbuild.ir.semantics import Components, as_kind
from spvbuild.ir.types import lanes_of, width_of
from spvbuild.runtime.simulator.builder import Builder, Value, rule
from spvbuild.runtime.simulator.machine import (
    INDEX,
    SLOT,
    U32,
    Action,
    DType,
    Frame,
    Register,
    constant,
)
from spvbuild.runtime.simulator.operations.arithmetic import saturating_add
from spvbuild.runtime.simulator.operations.subgroups import Collective
from spvbuild.runtime.simulator.operations.variables import load, store
from spvbuild.runtime.simulator.pointers import Pointer, element
from spvbuild.runtime.simulator.regions import Index
from spvbuild.runtime.simulator.reports import Unsupported, quote

COLUMN_MAJOR = 1
_SATURATES = 16


def _sizes(build: Builder, matrix: Instruction) -> tuple[int, int]:
    """A matrix's rows and columns. Emits a check that each active subgroup is fully active."""
    scope, rows, columns = map(build.literal, matrix.operands[1:4])
    if scope != Scope.Subgroup:
        raise Unsupported("a cooperative matrix whose scope is not a subgroup")
    size, origin = build.shape.subgroup_size, build.origin

    def check(frame: Frame) -> None:
        present = np.bincount(frame[SLOT] // size)
        if (short := present[(present > 0) & (present < size)]).size:
            raise DeviceError(
                f"a cooperative matrix needs all {size} invocations of a subgroup, and only"
                f" {short[0]} are active\n  {quote(frame.batch.launch, origin)}"
            )

    build.add(Action(origin, [], [], check))
    return rows, columns


def _pointers(
    build: Builder, matrix: Instruction, first: Pointer, order: Register, rest: Sequence[Any]
) -> Iterator[Pointer]:
    """A pointer to each element that a lane holds. The array's elements may have another size."""
    rows, columns = _sizes(build, matrix)
    if first.parent is None or build.literal(order) > COLUMN_MAJOR:
        raise Unsupported("a cooperative matrix that is not in an array, by rows or by columns")
    size, by_columns = build.shape.subgroup_size, build.literal(order) == COLUMN_MAJOR
    component, given = matrix.operands[0], first.layout.type
    small, large = width_of(component) // 8, lanes_of(given) * width_of(given) // 8
    packed = constant(U32, (rows if by_columns else columns) * small // large)
    stride = rest[0] if rest and isinstance(rest[0], Register) else packed
    start = first.address.path[-1]

    def locate(
        share: Components, slots: Components, start: Components, stride: Components
    ) -> tuple[Components, Components]:
        row, column = np.divmod(share * size + (slots & size - 1), columns)
        line, along = (column, row) if by_columns else (row, column)
        whole, bytes = np.divmod(along * small, large)
        return start.astype(INDEX) + line * stride.astype(INDEX) + whole, bytes // small

    origin = constant(INDEX, start) if isinstance(start, int) else start
    for share in range(build.length(matrix)):
        inputs = [constant(INDEX, share), SLOT, origin, stride]
        index, part = build.compute(locate, inputs, [INDEX, INDEX])
        found = element(build, first.parent, index)
        address = found.address._replace(indices=(*found.address.indices, Index(part, small)))
        yield Pointer(address, found.layout._replace(type=component))


@rule(Op.CooperativeMatrixLoadKHR)
def _load(build: Builder, first: Pointer, order: Register, *rest: Any) -> Value:
    return tuple(load(build, p) for p in _pointers(build, build.origin.type, first, order, rest))


@rule(Op.CooperativeMatrixStoreKHR)
def _store(build: Builder, first: Pointer, matrix: Value, order: Register, *rest: Any) -> None:
    pointers = _pointers(build, build.origin.operands[1].type, first, order, rest)
    for pointer, part in zip(pointers, matrix, strict=True):
        store(build, pointer, part)


@rule(Op.CooperativeMatrixLengthKHR)
def _length(build: Builder, matrix: Instruction) -> Register:
    return constant(U32, build.length(matrix))


@rule(Op.CooperativeMatrixMulAddKHR)
def _multiply_add(build: Builder, a: Value, b: Value, c: Value, flags: int = 0) -> Value:
    shapes = [_sizes(build, operand.type) for operand in build.origin.operands[:3]]
    size, dtype = build.shape.subgroup_size, build.dtypes()[0]

    def read(dtype: DType, bit: int) -> DType:
        return as_kind(dtype, "i") if flags >> bit & 1 else dtype

    def compute(_: Components, *shares: Components) -> Any:
        remaining, matrices = iter(shares), []
        for bit, (value, shape) in enumerate(zip((a, b, c), shapes, strict=True)):
            held = np.stack([next(remaining).reshape(-1, size) for _ in value], axis=1)
            matrices.append(held.view(read(held.dtype, bit)).reshape(-1, *shape))
        made = read(dtype, 3)
        wide = np.promote_types(made, np.float32) if made.kind == "f" else made
        product, start = matrices[0].astype(wide) @ matrices[1].astype(wide), matrices[2]
        add = saturating_add if flags & _SATURATES else np.add
        total = add(product, start.astype(wide)).astype(made).view(dtype)
        return total.reshape(-1, len(c), size).transpose(1, 0, 2).reshape(len(c), -1)

    outputs = [Register(dtype) for _ in c]
    return tuple(build.add(Collective(build.origin, [*a, *b, *c], outputs, compute)).outputs)
