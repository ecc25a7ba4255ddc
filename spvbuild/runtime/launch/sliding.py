"""Reuses a launch on strided views for views that differ from them only in their offsets.

A loop over the columns or windows of an array meets a new layout at each step. A view that moves by
a whole *period* is bound that much further on, and its launch is otherwise the same.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from operator import sub
from typing import Any

from spvbuild.runtime.device.bounded_cache import cache_put
from spvbuild.runtime.device.generated import define, tuple_of
from spvbuild.runtime.launch.placement import VECTOR_BYTES
from spvbuild.runtime.launch.prepared import PreparedLaunch
from spvbuild.runtime.launch.resources import BufferParameter


class SlidingLaunches:
    """The launches on arrays of some kinds. A key is a call's, as `call_keys` reads it."""

    def __init__(self, parameters: Sequence[BufferParameter], kinds: Sequence[Any]) -> None:
        numbers, after = range(len(parameters)), len(parameters) + 1
        body = [f"l{at} = key[{at + 1}]; o{at} = l{at}.offset" for at in numbers]
        body.append(f"if {' or '.join(f'l{at}.kind != kinds[{at}]' for at in numbers)}: return")
        body.append(f"offsets = {tuple_of(f'o{at}' for at in numbers)}")
        # Arrays in one allocation overlap as before only if they have moved together.
        parts = ["key[0]", f"key[{after}:]", f"key[{after}] and distances(offsets, key[{after}])"]
        for at, parameter in enumerate(parameters):
            element = parameter.array.stride if parameter.array else 1
            period = math.lcm(parameter.alignment(kinds[at][0]), VECTOR_BYTES, element)
            parts += [f"l{at}.shape, l{at}.strides, l{at}.ends_allocation, o{at} % {period}"]
        body.append(f"return {tuple_of(parts)}, offsets")
        self._split = define("key", body, kinds=kinds, distances=_distances)
        """Gives a key without whole periods, and its offsets; or None for other kinds of arrays."""
        self._known: dict[Any, tuple[PreparedLaunch, tuple[int, ...]]] = {}
        """Each launch, with the distance from each binding's start to its array's offset."""

    def add(self, key: Any, launch: PreparedLaunch) -> None:
        """Notes the launch of a call."""
        rest, offsets = self._split(key)
        cache_put(self._known, rest, (launch, tuple(map(sub, offsets, launch.offsets))))

    def find(self, key: Any) -> PreparedLaunch | None:
        """The launch for a call whose arrays are whole periods away from those of a known one."""
        if (parts := self._split(key)) and (found := self._known.get(parts[0])):
            return found[0].at_offsets(tuple(map(sub, parts[1], found[1])))
        return None


def _distances(offsets: Sequence[int], sharing: Sequence[int]) -> tuple[int, ...]:
    return tuple([offset - offsets[at] for offset, at in zip(offsets, sharing, strict=True)])
