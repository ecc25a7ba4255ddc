"""Reads an image through a sampler, as Vulkan's chapter on image operations has it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from spvbuild.errors import DeviceError
from spvbuild.ir.semantics import Components
from spvbuild.runtime.simulator.machine import INDEX
from spvbuild.runtime.simulator.textures import Texture

_GATHERED = [(0, 1), (1, 1), (1, 0), (0, 0)]


def sample(
    texture: Texture, sampler: Any, coordinates: Sequence[Components], offsets: Sequence[Components]
) -> Sequence[Components]:
    """There is one offset for each axis. A further coordinate is the layer."""
    if sampler.filter == "nearest":
        corner, _ = _corner(texture, coordinates, offsets, 0)
        return _fetch(texture, sampler, corner, coordinates, [0] * len(offsets))
    if texture.holds_integers:
        raise DeviceError("an image of integers cannot be filtered; sample it with `nearest`")
    corner, fractions = _corner(texture, coordinates, offsets, 0.5)
    total: Any = 0
    for steps in itertools.product((0, 1), repeat=len(offsets)):
        weight = math.prod(f if step else 1 - f for f, step in zip(fractions, steps, strict=True))
        texel = np.broadcast_arrays(*_fetch(texture, sampler, corner, coordinates, steps))
        total = total + np.where(weight == 0, 0, weight * np.stack(texel))
    return list(total)


def gather(
    channel: int,
    texture: Texture,
    sampler: Any,
    coordinates: Sequence[Components],
    offsets: Sequence[Components],
) -> Sequence[Components]:
    corner, _ = _corner(texture, coordinates, offsets, 0.5)
    return [_fetch(texture, sampler, corner, coordinates, steps)[channel] for steps in _GATHERED]


def _corner(
    texture: Texture, coordinates: Sequence[Components], offsets: Sequence[Components], shift: float
) -> tuple[list[Components], list[Components]]:
    """Along each axis, the texel at or before the point, and how far beyond it the point is."""
    axes = zip(coordinates, texture.lengths[::-1], offsets, strict=False)
    points = [
        np.nan_to_num(at * length).clip(-(2**40), 2**40) + np.float64(-shift) + by
        for at, length, by in axes
    ]
    return [np.floor(point).astype(INDEX) for point in points], [point % 1 for point in points]


def _fetch(
    texture: Texture,
    sampler: Any,
    corner: Sequence[Components],
    coordinates: Sequence[Components],
    steps: Sequence[int],
) -> list[Components]:
    indices, is_border = [], np.zeros(1, bool)
    for start, step, length in zip(corner, steps, texture.lengths[::-1], strict=False):
        index = start + step
        if sampler.address == "repeat":
            index %= length
        elif sampler.address == "mirror":
            index = np.minimum(index % (2 * length), ~index % (2 * length))
        elif sampler.address == "border":
            is_border = is_border | (index < 0) | (index >= length)
        indices.append(index.clip(0, length - 1))
    for layer in coordinates[len(corner) :]:
        indices.append(np.rint(np.nan_to_num(layer)).clip(0, texture.lengths[0] - 1).astype(INDEX))
    return texture.decode(list(texture.words[tuple(indices[::-1])].T * ~is_border))
