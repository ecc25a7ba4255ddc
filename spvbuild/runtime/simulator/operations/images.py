"""Reads, writes, samples and measures images. Each has one level, and one sample for a texel."""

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
from spvbuild.runtime.simulator import sampling
from spvbuild.runtime.simulator.builder import Builder, Value, rule, scalars
from spvbuild.runtime.simulator.elements import per_element
from spvbuild.runtime.simulator.machine import INDEX, U32, DType, Register, constant
from spvbuild.runtime.simulator.memory import Index, Load, Place, Store
from spvbuild.runtime.simulator.pointers import Fixed, Handle, Pointer
from spvbuild.runtime.simulator.reports import Unsupported
from spvbuild.runtime.simulator.textures import UNIT, Bound

_AXES = {Dim.Dim1D: 1, Dim.Buffer: 1, Dim.Dim2D: 2, Dim.Cube: 2, Dim.Dim3D: 3}
_FACES = 6


def _form(image: Handle) -> tuple[int, int, bool]:
    """Its `Dim`, its axes without the layers, and whether it has layers."""
    type = resource_type(image.place.variable)
    type = type.operands[0] if type.op == Op.TypeSampledImage else type
    _, dim, _, is_arrayed, is_multisampled, *_ = type.operands
    if dim not in _AXES or is_multisampled:
        raise Unsupported(
            "a multisampled image" if is_multisampled else f"a {enum_name('Dim', dim)} image"
        )
    return dim, _AXES[dim], bool(is_arrayed)


def _with_texture(
    build: Builder,
    image: Handle,
    function: Callable[..., Any],
    inputs: Sequence[Register],
    dtypes: Sequence[DType],
) -> list[Register]:
    def call(bound: Bound, at: int, *values: Components) -> Any:
        return function(bound.elements[at].texture, *values)

    return per_element(build, [image.place], call, inputs, dtypes)


def _lengths(
    build: Builder, image: Handle, count: int, dtype: DType, faces: bool
) -> list[Register]:
    """Along x first. With `faces`, the last counts a cube's faces and not its cubes."""
    is_cube = _form(image)[0] == Dim.Cube

    def measure(texture: Any) -> Any:
        lengths = list(texture.lengths[::-1])
        if is_cube:
            cubes = lengths[3] if lengths[3:] else 1
            lengths[2:] = [cubes * _FACES if faces else cubes]
        return np.array(lengths[:count], dtype)[:, None]

    return _with_texture(build, image, measure, [], [dtype] * count)


def _operands(mask: int = 0, *values: Value) -> dict[int, Value]:
    """The first value that each bit of the mask brings."""
    bits = [bit for bit in set_bits(mask) if parameters_of("ImageOperands", bit)]
    return {bit: values[len(parameters_of("ImageOperands", mask & bit - 1))] for bit in bits}


def _offset(given: dict[int, Value]) -> list[Register]:
    if ImageOperands.ConstOffsets in given or ImageOperands.Offsets in given:
        raise Unsupported("a gather with four offsets")
    return list(
        scalars(given.get(ImageOperands.ConstOffset) or given.get(ImageOperands.Offset, ()))
    )


def _texel(build: Builder, image: Handle, coordinates: Value, *operands: Any) -> Place:
    dim, axes, is_arrayed = _form(image)
    place, given = image.place, _operands(*operands)
    at = list(scalars(coordinates))[: axes + (is_arrayed or dim == Dim.Cube)]
    for axis, offset in enumerate(_offset(given)):
        (at[axis],) = build.compute(np.add, [at[axis], offset], [offset.dtype])
    lengths = _lengths(build, image, len(at), INDEX, faces=True)

    def flatten(*values: Components) -> Any:
        flat: Any = 0
        for index, length in reversed(list(zip(values, values[len(at) :], strict=False))):
            flat = flat * length + index.astype(INDEX)
        return flat

    limits = list(zip(at, lengths, strict=True))
    if ImageOperands.Lod in given:
        limits.append((given[ImageOperands.Lod], constant(INDEX, 1)))
    checks = [Index(index, 0, length, len(place.path), True) for index, length in limits]
    flat = Index(build.compute(flatten, [*at, *lengths], [INDEX])[0], UNIT)
    return place._replace(indices=(*place.indices, *checks, flat), texel=tuple(at))


@rule(Op.ImageRead, Op.ImageFetch)
def _read(build: Builder, image: Handle, *where: Any) -> Value:
    place, words, dtypes = (
        _texel(build, image, *where),
        [Register(U32) for _ in "rgba"],
        build.dtypes(),
    )
    build.add(Load(build.at, place.registers(), words, place, 4, range(4)))

    def decode(texture: Any, *words: Components) -> Any:
        return texture.decode(words)[: len(dtypes)]

    return build.shaped(_with_texture(build, image, decode, words, dtypes))


@rule(Op.ImageWrite)
def _write(build: Builder, image: Handle, coordinates: Value, texel: Value, *operands: Any) -> None:
    place = _texel(build, image, coordinates, *operands)
    words = _with_texture(build, image, lambda p, *c: p.encode(c), list(scalars(texel)), [U32] * 4)
    place.region.is_written = True
    build.add(Store(build.at, [*words, *place.registers()], [], place, 4, range(4)))


@rule(Op.ImageTexelPointer)
def _texel_pointer(build: Builder, image: Fixed, coordinates: Value, _: Register) -> Pointer:
    return Pointer(
        _texel(build, image.value, coordinates), layouts.Place(build.at.type.operands[1])
    )


@rule(Op.ImageQuerySize, Op.ImageQuerySizeLod)
def _size(build: Builder, image: Handle, *_: Register) -> Value:
    dtypes = build.dtypes()
    return build.shaped(_lengths(build, image, len(dtypes), dtypes[0], faces=False))


@rule(Op.ImageQueryLevels)
def _levels(build: Builder, _: Handle) -> Register:
    return constant(build.dtypes()[0], 1)


@rule(Op.SampledImage)
def _combine(_: Builder, image: Handle, sampler: Handle) -> Handle:
    return replace(image, sampler=sampler.place)


@rule(Op.Image)
def _separate(_: Builder, image: Handle) -> Handle:
    return image


@rule(Op.ImageSampleExplicitLod, Op.ImageGather)
def _sample(build: Builder, image: Handle, coordinates: Value, *rest: Any) -> Value:
    dim, axes, is_arrayed = _form(image)
    if dim == Dim.Cube:
        raise Unsupported("the sampling of a cube")
    read: Callable[..., Any] = sampling.sample
    if build.at.op == Op.ImageGather:
        read, rest = partial(sampling.gather, build.number(rest[0])), rest[1:]
    offsets = _offset(_operands(*rest)) or [constant(U32, 0)] * axes

    def compute(images: Bound, at: int, samplers: Bound, which: int, *values: Components) -> Any:
        texture, sampler = images.elements[at].texture, samplers.elements[which].sampler
        return read(texture, sampler, values[axes:], [v.view(np.int32) for v in values[:axes]])

    inputs = [*offsets, *list(scalars(coordinates))[: axes + is_arrayed]]
    places = [image.place, image.sampler or image.place]
    return tuple(per_element(build, places, compute, inputs, build.dtypes()))
