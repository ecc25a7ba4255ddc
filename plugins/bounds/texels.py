"""The limits of the coordinates, level and sample with which a texel is read or written."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from spvbuild.analysis.memory import root_of
from spvbuild.ir import Capability, Editor, Instruction, Op
from spvbuild.ir.grammar import parameters_of, set_bits
from spvbuild.ir.names import Dim, ImageOperands
from spvbuild.ir.operations import UMIN
from spvbuild.ir.types import lanes_of, pointee_of, scalar_of, width_of

HANDLES = frozenset(
    {Op.TypeImage, Op.TypeSampler, Op.TypeSampledImage, Op.TypeAccelerationStructureKHR}
)
ACCESSES = frozenset(
    {Op.ImageRead, Op.ImageWrite, Op.ImageFetch, Op.ImageTexelPointer}
    | {Op.ImageSparseRead, Op.ImageSparseFetch}
)
_AXES = {Dim.Dim1D: 1, Dim.Buffer: 1, Dim.Dim2D: 2, Dim.Rect: 2, Dim.Cube: 2, Dim.Dim3D: 3}
_FACES = 6


def name_of(access: Instruction) -> str:
    image = access.operands[0]
    while image.op in (Op.Image, Op.SampledImage, Op.CopyObject, Op.Load):
        image = image.operands[0]
    return root_of(image).name or ""


def limits(
    access: Instruction, edit: Editor, new: Callable[..., Instruction]
) -> list[tuple[Instruction, Instruction | int]]:
    """Each (index, length). `new(op, type, *operands)` makes an instruction before the access."""
    image, coordinates, *rest = access.operands
    type = pointee_of(image) if access.op == Op.ImageTexelPointer else image.type
    _, dim, _, is_arrayed, is_multisampled, sampled, *_ = type.operands
    if dim not in _AXES:  # An attachment is read only where the fragment is.
        return []
    if access.op == Op.ImageTexelPointer:
        image, given = new(Op.Load, type, image), {ImageOperands.Sample: rest[0]}
    else:
        given = _image_operands(rest[access.op == Op.ImageWrite :])
    edit.set_capability(Capability.ImageQuery)
    i32, found = edit.int_type(signed=True), []

    def lane(vector: Instruction, at: int) -> Instruction:
        is_vector = vector.type.op == Op.TypeVector
        value = (
            new(Op.CompositeExtract, scalar_of(vector.type), vector, at) if is_vector else vector
        )
        op = Op.SConvert if width_of(value.type) != 32 else Op.Bitcast
        return value if value.type is i32 else new(op, i32, value)

    count = _AXES[dim] + is_arrayed
    size_type = edit.vector_type(i32, count)
    if sampled == 1 and not is_multisampled and dim not in (Dim.Buffer, Dim.Rect):
        level = lane(given.get(ImageOperands.Lod) or edit.constant(i32, 0), 0)
        levels = new(Op.ImageQueryLevels, i32, image)
        found.append((level, levels))
        level = new(UMIN, i32, level, new(Op.ISub, i32, levels, edit.constant(i32, 1)))
        size = new(Op.ImageQuerySizeLod, size_type, image, level)
    else:
        size = new(Op.ImageQuerySize, size_type, image)
    lengths = [lane(size, at) for at in range(count)]
    if dim == Dim.Cube:
        faces = edit.constant(i32, _FACES)
        lengths[2:] = [new(Op.IMul, i32, lengths[2], faces) if is_arrayed else faces]
    offset = given.get(ImageOperands.ConstOffset) or given.get(ImageOperands.Offset)
    for at, length in enumerate(lengths):
        index = lane(coordinates, at)
        if offset and at < lanes_of(offset.type):
            index = new(Op.IAdd, i32, index, lane(offset, at))
        found.append((index, length))
    if is_multisampled:
        found.append((lane(given[ImageOperands.Sample], 0), new(Op.ImageQuerySamples, i32, image)))
    return list(found)


def _image_operands(operands: list[Any]) -> dict[int, Instruction]:
    """The first parameter of each bit of the mask that has one."""
    mask, *values = operands or [0]
    return {
        bit: values[len(parameters_of("ImageOperands", mask & (bit - 1)))]
        for bit in set_bits(mask)
        if parameters_of("ImageOperands", bit)
    }
