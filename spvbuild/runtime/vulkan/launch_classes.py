"""Sorts a pipeline's launches into classes that should take about the same time.

Two launches are in one class if their grids, their buffers' sizes and their scalars have the same
magnitudes: within a factor of 2 for integers, and of 16 for floats. The scalars are the push
constants and the members of uniform blocks, read together as one large integer.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from spvbuild.artifact.layout import Layout, Repeat, Scalar, Struct, extent
from spvbuild.runtime.device.interface import Groups, Shader
from spvbuild.runtime.device.lru import remember
from spvbuild.runtime.vulkan.allocator import HEAD_BYTES
from spvbuild.runtime.vulkan.costs import UNKNOWN, Cost

Sizes = tuple[int, ...]
"""The bit length of each resource's size in bytes."""
_MANTISSA_BITS = {16: 10, 32: 23, 64: 52}
_EXACT_BITS = 3
"""An integer this small is often a mode or a flag, so each value is a class."""
_FAR = 16
"""A distance between magnitudes at which one class tells nothing about another."""
_GROWTH = 4.0
"""The assumed growth in time for each doubling, or halving, of any one magnitude."""
_MAX_CACHED = 16
LaunchClass = tuple[int, int, Cost]
"""(mask, bits, cost). The class has the launches whose `scalars & mask == bits`."""


class LaunchClasses:
    """The launch classes of one pipeline."""

    def __init__(self, shader: Shader) -> None:
        self._name = shader.name
        self._fields = dict(_fields_in(Struct(shader.entry.push_constants), 0))
        self._fields |= {offset: "u4" for offset, _ in shader.launch.pushed}
        self.blocks: list[tuple[int, int, int]] = []
        """For each uniform block: its resource's position, its first bit among the scalars, and
        its size in bytes."""
        end = shader.push_bytes
        for at, resource in enumerate(shader.entry.resources):
            is_block = resource.kind == "uniform" and resource.views
            if is_block and (nbytes := extent(resource.views[0])) <= HEAD_BYTES:
                self.blocks.append((at, 8 * end, nbytes))
                self._fields.update(_fields_in(resource.views[0], end))
                end += nbytes
        self._costs: dict[tuple[int, ...], Cost] = {}
        self._cache: dict[tuple[Sizes, Groups], tuple[LaunchClass, ...]] = {}
        self._latest: tuple[Sequence[int], Cost] | None = None

    def find(self, sizes: Sizes, groups: Groups, scalars: int) -> LaunchClass:
        """Return the class of a launch."""
        for found in (cached := self._cache.get((sizes, groups), ())):
            if scalars & found[0] == found[1]:
                return found
        mask, magnitudes = 0, [*sizes, *map(int.bit_length, groups)]
        for offset, dtype in self._fields.items():
            magnitude, leading = _magnitude(scalars >> 8 * offset, dtype)
            mask |= leading << 8 * offset
            magnitudes.append(magnitude)
        found = mask, scalars & mask, self._cost(tuple(magnitudes))
        remember(self._cache, (sizes, groups), (found, *cached[: _MAX_CACHED - 1]))
        return found

    def _cost(self, magnitudes: tuple[int, ...]) -> Cost:
        """A new class starts from the latest, so that a counter does not stop batching."""
        if (cost := self._costs.get(magnitudes)) is None:
            seconds = UNKNOWN
            if self._latest:
                known, known_cost = self._latest
                distance = sum(abs(a - b) for a, b in zip(magnitudes, known, strict=True))
                seconds = known_cost.seconds * _GROWTH ** min(distance, _FAR)
            cost = remember(self._costs, magnitudes, Cost(seconds, [self._name]))
        self._latest = magnitudes, cost
        return cost


def _magnitude(bits: int, dtype: str) -> tuple[int, int]:
    """(about the log2 of the scalar in the lowest bits, a mask of the bits that decide that)."""
    width = 8 * int(dtype[1:])
    whole = (1 << width) - 1
    if dtype[0] == "f":
        leading = whole >> 1 & -4 << _MANTISSA_BITS[width]
        return (bits & leading) >> _MANTISSA_BITS[width], leading
    is_negative = dtype[0] == "i" and bits >> width - 1 & 1
    value = (~bits if is_negative else bits) & whole
    if (length := value.bit_length()) <= _EXACT_BITS:
        magnitude, leading = _FAR * (value + 1), whole
    else:
        magnitude, leading = _FAR * (1 + (1 << _EXACT_BITS)) + length, whole & -1 << length - 1
    return -magnitude if is_negative else magnitude, leading


def _fields_in(layout: Layout, offset: int) -> Iterator[tuple[int, str]]:
    """Each (offset, dtype), without matrices and long arrays of floats, which hold data."""
    if isinstance(layout, Scalar):
        yield offset, layout.dtype
    elif not isinstance(layout, Repeat):
        for member in layout.members:
            yield from _fields_in(member.layout, offset + member.offset)
    elif isinstance(layout.element, Scalar):
        is_data = layout.element.dtype[0] == "f" and (layout.length or 0) > 4
        for index in range(0 if is_data else layout.length or 0):
            yield offset + index * layout.stride, layout.element.dtype
