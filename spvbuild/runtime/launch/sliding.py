"""Reuses a launch on strided views for views that differ from them only in their offsets.

A loop over the columns or windows of an array meets a new layout at each step. A view that moves by
a whole *period* is bound that much further on, and its launch is otherwise the same.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from spvbuild.runtime.device.bounded_cache import cache_put
from spvbuild.runtime.launch.placement import VECTOR_BYTES
from spvbuild.runtime.launch.prepared import PreparedLaunch
from spvbuild.runtime.launch.resources import BufferParameter


def remember(
    known: dict[Any, Any], parameters: Sequence[BufferParameter], key: Any, launch: PreparedLaunch
) -> None:
    """Notes the launch of the call with that key, as `call_keys` reads it."""
    if all(type(parameter) is BufferParameter for parameter in parameters):
        starts = [each.offset - at for each, at in zip(key[1:], launch.offsets, strict=False)]
        cache_put(known, _without_periods(parameters, key), (launch, starts))


def find(
    known: dict[Any, Any], parameters: Sequence[BufferParameter], key: Any
) -> PreparedLaunch | None:
    """The launch for a call whose arrays are whole periods away from those of a known one."""
    if found := known.get(_without_periods(parameters, key)):
        launch, starts = found
        offsets = [each.offset - start for each, start in zip(key[1:], starts, strict=False)]
        return launch.at_offsets(tuple(offsets))  # type: ignore[no-any-return]
    return None


def _without_periods(parameters: Sequence[BufferParameter], key: Any) -> tuple[Any, ...]:
    parts, sharing = list(key), key[len(parameters) + 1]
    for at, parameter in enumerate(parameters, 1):
        layout, element = key[at], parameter.array.stride if parameter.array else 1
        period = math.lcm(parameter.alignment(layout.kind[0]), VECTOR_BYTES, element)
        # Arrays in one allocation overlap as before only if they have moved together.
        apart = sharing and layout.offset - key[1 + sharing[at - 1]].offset
        place = layout.offset % period, apart, layout.ends_allocation
        parts[at] = layout.kind, layout.shape, layout.strides, place
    return tuple(parts)
