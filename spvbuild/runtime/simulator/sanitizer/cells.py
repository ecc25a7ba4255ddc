"""The units of memory that the sanitizer keeps track of: the smallest scalars that are touched."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from spvbuild.ir.semantics import Components
from spvbuild.runtime.simulator.machine import Frame, Node
from spvbuild.runtime.simulator.memory import Access, Region, accesses_in

Grains = Mapping[Region, int]
"""The bytes in a cell."""


def grains_of(nodes: Sequence[Node]) -> Grains:
    largest_first = sorted(accesses_in(nodes), key=lambda access: -access.size)
    return {access.place.region: access.size for access in largest_first}


def cell_count(region: Region, frame: Frame, grains: Grains) -> int:
    return len(region.memory(frame.batch).bytes) // grains[region]


def cells_of(access: Access, frame: Frame, grains: Grains) -> Components:
    """By scalar, by cell of that scalar, and by lane."""
    each = access.size // grains[access.place.region]
    first = (np.array(access.offsets)[:, None] + access.elements(frame)) * each
    return first[:, None] + np.arange(each)[:, None]  # type: ignore[no-any-return]
