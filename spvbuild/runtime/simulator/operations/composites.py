"""Construction, extraction, selection and bit casts of composites."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from spvbuild.ir import Op
from spvbuild.ir.semantics import Components
from spvbuild.runtime.simulator.builder import Builder, Value, map_scalars, rule, scalars
from spvbuild.runtime.simulator.descriptors import check_index
from spvbuild.runtime.simulator.machine import BOOL, INDEX, Compute, DType, Register, constant

_UNDEFINED_COMPONENT = 0xFFFFFFFF


class Select(Compute):
    """A step that takes its second input where the first is true, and its third elsewhere."""


def blend(condition: Components, a: Components, b: Components) -> Components:
    """`np.where`, made fast for uniform conditions and for unpredictable ones."""
    if len(condition) == 1:
        return a if condition[0] else b
    taken = np.count_nonzero(condition)
    if taken in (0, len(condition)):
        return a if taken else b
    # `np.where` branches for each lane, which takes several times longer.
    x, y = a.view(bits := f"u{a.itemsize}"), b.view(bits)
    return (y ^ (x ^ y) * condition).view(a.dtype)  # type: ignore[no-any-return, unused-ignore]


@rule(Op.Select)
def select(build: Builder, condition: Value, a: Value, b: Value) -> Value:
    """Emits a component-wise `OpSelect`."""

    def one(*inputs: Register) -> Register:
        return build.compute(blend, inputs, [inputs[1].dtype], kind=Select)[0]

    return map_scalars(one, condition, a, b)


@rule(Op.ConstantNull)
def _zero(build: Builder) -> Value:
    return build.value_of_type(build.origin.type, lambda dtype: constant(dtype, 0))


@rule(Op.CompositeConstruct, Op.ConstantComposite, Op.SpecConstantComposite)
def _construct(build: Builder, *parts: Value) -> Value:
    type = build.origin.type
    if type.op == Op.TypeCooperativeMatrixKHR:
        return parts * build.length(type)
    return tuple(scalars(parts)) if type.op == Op.TypeVector else parts


@rule(
    Op.CompositeConstructReplicateEXT,
    Op.ConstantCompositeReplicateEXT,
    Op.SpecConstantCompositeReplicateEXT,
)
def _replicate(build: Builder, part: Value) -> Value:
    return (part,) * build.length(build.origin.type)


@rule(Op.CopyObject, Op.CopyLogical, Op.ExpectKHR)
def _copy(_: Builder, value: Value, *hints: Value) -> Value:
    return value


@rule(Op.Nop, Op.AssumeTrueKHR)
def _ignore(*_: Value) -> None:
    pass


@rule(Op.CompositeExtract)
def _extract(build: Builder, composite: Value, *path: int) -> Value:
    for index in path:
        is_inside = index < len(composite)
        composite = (
            composite[index] if is_inside else part_at(build, composite, constant(INDEX, index))
        )
    return composite


@rule(Op.CompositeInsert)
def _insert(build: Builder, part: Value, composite: Value, *path: int) -> Value:
    if not path:
        return part
    index, inner = path[0], _extract(build, composite, path[0])
    parts = (*composite[:index], _insert(build, part, inner, *path[1:]), *composite[index + 1 :])
    return parts[: len(composite)]


@rule(Op.VectorShuffle)
def _shuffle(_: Builder, a: Value, b: Value, *indices: int) -> Value:
    return tuple((a + b)[0 if index == _UNDEFINED_COMPONENT else index] for index in indices)


@rule(Op.Transpose)
def _transpose(_: Builder, columns: Value) -> Value:
    return tuple(zip(*columns, strict=True))


@rule(Op.VectorExtractDynamic)
def part_at(build: Builder, composite: Value, index: Register) -> Value:
    """Emits the extraction of a composite's part by a dynamic index."""
    found = composite[0]
    for is_it, part in zip(_matches(build, index, len(composite))[1:], composite[1:], strict=True):
        found = select(build, is_it, part, found)
    return found


@rule(Op.VectorInsertDynamic)
def _insert_at(build: Builder, composite: Value, part: Register, index: Register) -> Value:
    return select(build, tuple(_matches(build, index, len(composite))), part, composite)


def _matches(build: Builder, index: Register, length: int) -> list[Register]:
    """Checks the index, and returns registers for `index == 0`, `index == 1`, and so on."""
    check_index(build, index, length)
    numbers = [constant(index.dtype, number) for number in range(length)]
    return [build.compute(np.equal, [index, number], [BOOL])[0] for number in numbers]


@rule(Op.Bitcast)
def _bitcast(build: Builder, value: Value) -> Value:
    return build.as_result(bitcast(build, list(scalars(value)), build.dtypes()[0]))


def bitcast(build: Builder, registers: Sequence[Register], dtype: DType) -> list[Register]:
    """Emits a reinterpretation of the registers' bytes as `dtype`, in little-endian order."""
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
        for index in range(0, len(registers), joined)
        for output in build.compute(convert, registers[index : index + joined], [dtype] * split)
    ]
