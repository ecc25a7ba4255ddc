"""Image reads, writes, sampling and queries. Images have one level and are not multisampled."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from spvbuild.analysis import layouts
from spvbuild.analysis.memory import resource_type
from spvbuild.ir import Op
from spvbuild.ir.grammar import enum_name, parameters_of, set_bits
from spvbuild.ir.names import Dim, ImageOperands
from spvbuild.ir.semantics import Components
from spvbuild.runtime.simulator import textures
from spvbuild.runtime.simulator.builder import Builder, Value, rule, scalars
from spvbuild.runtime.simulator.descriptors import Descriptors, per_descriptor
from spvbuild.runtime.simulator.machine import INDEX, U32, DType, Register, constant
from spvbuild.runtime.simulator.pointers import Handle, Pointer, ValuePointer
from spvbuild.runtime.simulator.regions import Address, Index, Load, Store
from spvbuild.runtime.simulator.reports import Unsupported
from spvbuild.runtime.simulator.textures import TEXEL_BYTES

_AXES = {Dim.Dim1D: 1, Dim.Buffer: 1, Dim.Dim2D: 2, Dim.Cube: 2, Dim.Dim3D: 3}
_FACES = 6


def _dimensions(image: Handle) -> tuple[int, int, bool]:
    """An image's `Dim`, its number of axes without the layers, and whether it is arrayed."""
    type = resource_type(image.address.variable)
    type = type.operands[0] if type.op == Op.TypeSampledImage else type
    _, dim, _, is_arrayed, is_multisampled, *_ = type.operands
    if dim not in _AXES or is_multisampled:
        kind = "multisampled" if is_multisampled else enum_name("Dim", dim)
        raise Unsupported(f"a {kind} image")
    return dim, _AXES[dim], bool(is_arrayed)


def _with_texture(
    build: Builder,
    image: Handle,
    function: Callable[..., Any],
    inputs: Sequence[Register],
    dtypes: Sequence[DType],
) -> list[Register]:
    def call(bound: Descriptors, index: int, *values: Components) -> Any:
        return function(bound.elements[index].texture, *values)

    return per_descriptor(build, [image.address], call, inputs, dtypes)


def _lengths(
    build: Builder, image: Handle, count: int, dtype: DType, faces: bool
) -> list[Register]:
    """An image's size, x first. With `faces`, the last axis counts cube faces, not cubes."""
    is_cube = _dimensions(image)[0] == Dim.Cube

    def measure(texture: Any) -> Any:
        lengths = list(texture.lengths[::-1])
        if is_cube:
            cubes = lengths[3] if lengths[3:] else 1
            lengths[2:] = [cubes * _FACES if faces else cubes]
        return np.array(lengths[:count], dtype)[:, None]

    return _with_texture(build, image, measure, [], [dtype] * count)


def _operands(mask: int = 0, *values: Value) -> dict[int, Value]:
    """The first parameter of each bit of an image operands mask."""
    bits = [bit for bit in set_bits(mask) if parameters_of("ImageOperands", bit)]
    return {bit: values[len(parameters_of("ImageOperands", mask & bit - 1))] for bit in bits}


def _offset(given: dict[int, Value]) -> list[Register]:
    if ImageOperands.ConstOffsets in given or ImageOperands.Offsets in given:
        raise Unsupported("a gather with four offsets")
    offset = given.get(ImageOperands.ConstOffset) or given.get(ImageOperands.Offset, ())
    return list(scalars(offset))


def _texel(build: Builder, image: Handle, coordinates: Value, *operands: Any) -> Address:
    dim, axes, is_arrayed = _dimensions(image)
    address, given = image.address, _operands(*operands)
    uvw = list(scalars(coordinates))[: axes + (is_arrayed or dim == Dim.Cube)]
    for axis, offset in enumerate(_offset(given)):
        (uvw[axis],) = build.compute(np.add, [uvw[axis], offset], [offset.dtype])
    lengths = _lengths(build, image, len(uvw), INDEX, faces=True)

    def flatten(*values: Components) -> Any:
        flat: Any = 0
        for index, length in reversed(list(zip(values, values[len(uvw) :], strict=False))):
            flat = flat * length + index.astype(INDEX)
        return flat

    limits = list(zip(uvw, lengths, strict=True))
    if ImageOperands.Lod in given:
        limits.append((given[ImageOperands.Lod], constant(INDEX, 1)))
    checks = [Index(index, 0, length, len(address.path), True) for index, length in limits]
    flat = Index(build.compute(flatten, [*uvw, *lengths], [INDEX])[0], TEXEL_BYTES)
    return address._replace(indices=(*address.indices, *checks, flat), texel=tuple(uvw))


@rule(Op.ImageRead, Op.ImageFetch)
def _read(build: Builder, image: Handle, *where: Any) -> Value:
    address, dtypes = _texel(build, image, *where), build.dtypes()
    words = [Register(U32) for _ in "rgba"]
    build.add(Load(build.origin, [], words, address, 4, range(4)))

    def decode(texture: Any, *words: Components) -> Any:
        return texture.decode(words)[: len(dtypes)]

    return build.as_result(_with_texture(build, image, decode, words, dtypes))


@rule(Op.ImageWrite)
def _write(build: Builder, image: Handle, coordinates: Value, texel: Value, *operands: Any) -> None:
    address = _texel(build, image, coordinates, *operands)
    words = _with_texture(build, image, lambda p, *c: p.encode(c), list(scalars(texel)), [U32] * 4)
    address.region.is_written = True
    build.add(Store(build.origin, words, [], address, 4, range(4)))


@rule(Op.ImageTexelPointer)
def _texel_pointer(build: Builder, image: ValuePointer, coordinates: Value, _: Register) -> Pointer:
    address = _texel(build, image.value, coordinates)
    return Pointer(address, layouts.Place(build.origin.type.operands[1]))


@rule(Op.ImageQuerySize, Op.ImageQuerySizeLod)
def _size(build: Builder, image: Handle, *_: Register) -> Value:
    dtypes = build.dtypes()
    return build.as_result(_lengths(build, image, len(dtypes), dtypes[0], faces=False))


@rule(Op.ImageQueryLevels)
def _levels(build: Builder, _: Handle) -> Register:
    return constant(build.dtypes()[0], 1)


@rule(Op.SampledImage)
def _combine(_: Builder, image: Handle, sampler: Handle) -> Handle:
    return replace(image, sampler=sampler.address)


@rule(Op.Image)
def _separate(_: Builder, image: Handle) -> Handle:
    return image


@rule(Op.ImageSampleExplicitLod, Op.ImageGather)
def _sample(build: Builder, image: Handle, coordinates: Value, *rest: Any) -> Value:
    dim, axes, is_arrayed = _dimensions(image)
    if dim == Dim.Cube:
        raise Unsupported("the sampling of a cube")
    read: Callable[..., Any] = textures.sample
    if build.origin.op == Op.ImageGather:
        read, rest = partial(textures.gather, build.literal(rest[0])), rest[1:]
    offsets = _offset(_operands(*rest)) or [constant(U32, 0)] * axes

    def compute(
        images: Descriptors, index: int, samplers: Descriptors, pick: int, *values: Components
    ) -> Any:
        texture, sampler = images.elements[index].texture, samplers.elements[pick].sampler
        return read(texture, sampler, values[axes:], [v.view(np.int32) for v in values[:axes]])

    inputs = [*offsets, *list(scalars(coordinates))[: axes + is_arrayed]]
    addresses = [image.address, image.sampler or image.address]
    return tuple(per_descriptor(build, addresses, compute, inputs, build.dtypes()))
