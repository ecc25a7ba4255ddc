"""Builds composites, takes them apart, and reads bits as another type."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from spvbuild.ir import Op
from spvbuild.ir.semantics import Components
from spvbuild.runtime.simulator.builder import Builder, Value, lanewise, rule, scalars
from spvbuild.runtime.simulator.elements import check_index
from spvbuild.runtime.simulator.machine import (
    BOOL,
    INDEX,
    Compute,
    DType,
    Register,
    constant,
)

_NO_LANE = 0xFFFFFFFF


class Select(Compute):
    """Takes the second input where the first holds, and else the third."""


def choose(condition: Components, a: Components, b: Components) -> Components:
    if len(condition) == 1:
        return a if condition[0] else b
    taken = np.count_nonzero(condition)
    if taken in (0, len(condition)):
        return a if taken else b
    # `np.where` branches for each lane, which takes several times longer.
    x, y = a.view(bits := f"u{a.itemsize}"), b.view(bits)
    return (y ^ (x ^ y) * condition).view(a.dtype)  # type: ignore[no-any-return]


@rule(Op.Select)
def select(build: Builder, condition: Value, a: Value, b: Value) -> Value:
    def one(*inputs: Register) -> Register:
        return build.compute(choose, inputs, [inputs[1].dtype], kind=Select)[0]

    return lanewise(one, condition, a, b)


@rule(Op.ConstantNull)
def _zero(build: Builder) -> Value:
    return build.filled(build.at.type, lambda dtype: constant(dtype, 0))


@rule(Op.CompositeConstruct, Op.ConstantComposite, Op.SpecConstantComposite)
def _construct(build: Builder, *parts: Value) -> Value:
    type = build.at.type
    if type.op == Op.TypeCooperativeMatrixKHR:
        return parts * build.length(type)
    return tuple(scalars(parts)) if type.op == Op.TypeVector else parts


@rule(
    Op.CompositeConstructReplicateEXT,
    Op.ConstantCompositeReplicateEXT,
    Op.SpecConstantCompositeReplicateEXT,
)
def _replicate(build: Builder, part: Value) -> Value:
    return (part,) * build.length(build.at.type)


@rule(Op.CopyObject, Op.CopyLogical, Op.ExpectKHR)
def _copy(_: Builder, value: Value, *hints: Value) -> Value:
    return value


@rule(Op.Nop, Op.AssumeTrueKHR)
def _ignore(*_: Value) -> None:
    pass


@rule(Op.CompositeExtract)
def _extract(build: Builder, whole: Value, *path: int) -> Value:
    for index in path:
        whole = (
            whole[index] if index < len(whole) else part_at(build, whole, constant(INDEX, index))
        )
    return whole


@rule(Op.CompositeInsert)
def _insert(build: Builder, part: Value, whole: Value, *path: int) -> Value:
    if not path:
        return part
    at, inner = path[0], _extract(build, whole, path[0])
    return (*whole[:at], _insert(build, part, inner, *path[1:]), *whole[at + 1 :])[: len(whole)]


@rule(Op.VectorShuffle)
def _shuffle(_: Builder, a: Value, b: Value, *lanes: int) -> Value:
    return tuple((a + b)[0 if lane == _NO_LANE else lane] for lane in lanes)


@rule(Op.Transpose)
def _transpose(_: Builder, columns: Value) -> Value:
    return tuple(zip(*columns, strict=True))


@rule(Op.VectorExtractDynamic)
def part_at(build: Builder, whole: Value, index: Register) -> Value:
    found = whole[0]
    for is_it, part in zip(_matches(build, index, len(whole))[1:], whole[1:], strict=True):
        found = select(build, is_it, part, found)
    return found


@rule(Op.VectorInsertDynamic)
def _insert_at(build: Builder, whole: Value, part: Register, index: Register) -> Value:
    return select(build, tuple(_matches(build, index, len(whole))), part, whole)


def _matches(build: Builder, index: Register, length: int) -> list[Register]:
    """Whether `index` is 0, whether it is 1, and so on. It must be one of them."""
    check_index(build, index, length)
    numbers = [constant(index.dtype, number) for number in range(length)]
    return [build.compute(np.equal, [index, number], [BOOL])[0] for number in numbers]


@rule(Op.Bitcast)
def _bitcast(build: Builder, value: Value) -> Value:
    return build.shaped(recast(build, list(scalars(value)), build.dtypes()[0]))


def recast(build: Builder, registers: Sequence[Register], dtype: DType) -> list[Register]:
    """The same bytes in scalars of another type, the lowest first."""
    old = registers[0].dtype
    if old == dtype:
        return list(registers)
    joined, split = max(dtype.itemsize // old.itemsize, 1), max(old.itemsize // dtype.itemsize, 1)

    def convert(*parts: Components) -> Any:
        if joined == split:
            return parts[0].view(dtype)
        found = np.stack(np.broadcast_arrays(*parts), axis=-1).view(dtype).T
        return tuple(found) if split > 1 else found[0]

    return [
        output
        for at in range(0, len(registers), joined)
        for output in build.compute(convert, registers[at : at + joined], [dtype] * split)
    ]
