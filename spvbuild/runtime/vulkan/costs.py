"""Estimates of the device time that commands take, from which submissions are sized.

A driver's watchdog resets the GPU once one submission has run for about 2 s. Each submission is
timed by the host's clock, as its fence is polled or waited for. That needs no timestamp queries
and no wait, but gives only bounds on the time.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from spvbuild.artifact.layout import ArrayLayout, Layout, Scalar, Struct, extent
from spvbuild.runtime.device.bounded_cache import cache_put
from spvbuild.runtime.device.interface import Shader

BUDGET = 0.02
"""The estimated seconds in one submission. The margin is for times that depend on data."""
UNKNOWN = 4 * BUDGET
"""The estimate for a command that has not been timed, which is therefore submitted alone."""
_MAX_FALL = 4
"""One measurement divides an estimate by no more, as a warm-up on zeros may be unusually quick."""
_OVERRUN = 2
"""A submission that takes less than this many times its estimate is within the noise."""
HEAD_BYTES = 1024
"""The size of the largest uniform block whose scalars count toward a launch's class."""
Sizes = tuple[int, ...]
"""The bit length of each resource's size in bytes, and of the workgroups along each axis."""
_MANTISSA_BITS = {16: 10, 32: 23, 64: 52}
_EXACT_BITS = 3
"""An integer this small is often a mode or a flag, so each value is a class."""
_FAR = 16
"""A distance between magnitudes at which one class tells nothing about another."""
_GROWTH = 4.0
"""The assumed growth in time for each doubling, or halving, of any one magnitude."""
_MAX_CACHED = 16
LaunchClass = tuple[int, int, "Cost"]
"""(mask, bits, cost). The class has the launches whose `scalars & mask == bits`."""


class Cost:
    """The estimated seconds for each of a class of similar commands."""

    __slots__ = ("kernels", "seconds")

    def __init__(self, seconds: float, kernels: Sequence[str] = ()) -> None:
        self.seconds, self.kernels = min(seconds, UNKNOWN), kernels

    def add(self, seconds: float) -> None:
        """Raise the estimate, after a submission has overrun."""
        self.seconds += seconds


class CombinedCost(Cost):
    """The cost of commands that are recorded together, and can also be queued one by one."""

    __slots__ = ("_parts",)

    def __init__(self, parts: Sequence[Cost]) -> None:
        self._parts = Counter(parts)
        self.kernels = [name for part in self._parts for name in part.kernels]
        self.seconds = _total(self._parts)

    def add(self, seconds: float) -> None:
        self.seconds += seconds
        if self.seconds > UNKNOWN:
            for part, count in self._parts.items():
                part.seconds = max(part.seconds, self.seconds / count)

    def fits_one_submission(self) -> bool:
        """Return whether to keep the commands together. A sum of upper bounds may pass `BUDGET`."""
        if self.seconds > UNKNOWN:
            self.seconds = _total(self._parts)
        return self.seconds <= UNKNOWN


def update_estimates(costs: list[Cost], at_least: float, at_most: float) -> None:
    """Correct the estimates of one submission's commands by the bounds on its time.

    Any one class may have taken all of that time, so each is charged as if it had.
    """
    first, count = costs[0], len(costs)
    if costs.count(first) == count:
        counts, expected = {first: count}, first.seconds * count
    else:
        expected = _total(counts := Counter(costs))
    for cost, count in counts.items():
        if at_least > _OVERRUN * expected:
            cost.add((at_least - expected) / count)
        elif (bound := at_most / count) < cost.seconds:
            cost.seconds = max(bound, cost.seconds / _MAX_FALL)


def _total(counts: dict[Cost, int]) -> float:
    return sum(cost.seconds * count for cost, count in counts.items())


class LaunchClasses:
    """Sorts a pipeline's launches into classes that should take about the same time.

    Two launches are in one class if their grids, their buffers' sizes and their scalars have the
    same magnitudes: within a factor of 2 for integers, and of 16 for floats. The scalars are the
    push constants and the members of uniform blocks, read together as one large integer.
    """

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
        self._cache: dict[Sizes, tuple[LaunchClass, ...]] = {}
        self._latest: tuple[Sequence[int], Cost] | None = None

    def find(self, sizes: Sizes, scalars: int) -> LaunchClass:
        """Return the class of a launch."""
        for found in (cached := self._cache.get(sizes, ())):
            if scalars & found[0] == found[1]:
                return found
        mask, magnitudes = 0, list(sizes)
        for offset, dtype in self._fields.items():
            magnitude, leading = _magnitude(scalars >> 8 * offset, dtype)
            mask |= leading << 8 * offset
            magnitudes.append(magnitude)
        found = mask, scalars & mask, self._cost(tuple(magnitudes))
        cache_put(self._cache, sizes, (found, *cached[: _MAX_CACHED - 1]))
        return found

    def _cost(self, magnitudes: tuple[int, ...]) -> Cost:
        """A new class starts from the latest, so that a counter does not stop batching."""
        if (cost := self._costs.get(magnitudes)) is None:
            seconds = UNKNOWN
            if self._latest:
                known, known_cost = self._latest
                distance = sum(abs(a - b) for a, b in zip(magnitudes, known, strict=True))
                seconds = known_cost.seconds * _GROWTH ** min(distance, _FAR)
            cost = cache_put(self._costs, magnitudes, Cost(seconds, [self._name]))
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
    elif not isinstance(layout, ArrayLayout):
        for member in layout.members:
            yield from _fields_in(member.layout, offset + member.offset)
    elif isinstance(layout.element, Scalar):
        is_data = layout.element.dtype[0] == "f" and (layout.length or 0) > 4
        for index in range(0 if is_data else layout.length or 0):
            yield offset + index * layout.stride, layout.element.dtype
