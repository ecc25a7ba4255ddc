"""Grids that a device does not get as they were asked for: those in pieces, and those in tiles."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from itertools import product

from spvbuild.artifact.checks import Checks, Tile
from spvbuild.runtime.device import Groups

Dispatch = Callable[[bytes, Groups], None]


def pieces(
    groups: Groups, limits: Sequence[int], workgroup: Sequence[int], checks: Checks
) -> Iterator[tuple[Groups, tuple[int, ...]]]:
    """Each piece's workgroups, and the words that tell its module where it lies."""
    starts = [range(0, count, limit) for count, limit in zip(groups, limits, strict=True)]
    for z, y, x in product(*starts[::-1]):
        first = (x, y, z)
        width, height, depth = map(min, (groups[0] - x, groups[1] - y, groups[2] - z), limits)
        known = {
            "first invocation": [at * size for at, size in zip(first, workgroup, strict=True)],
            "first group": list(first),
            "other groups": [groups[0] - width, groups[1] - height, groups[2] - depth],
        }
        yield (width, height, depth), tuple(known[word][axis] for word, axis in checks.split or ())


def in_tiles(dispatch: Dispatch, workgroup: Sequence[int], tile: Tile) -> Dispatch:
    """Takes the kernel's own workgroups, and runs as many of the tiled module's as cover them."""
    (width, height, depth), (across, down, deep), row = workgroup, tile.covers, tile.row

    def dispatch_tiles(push: bytes, groups: Groups) -> None:
        x, y, z = groups[0] * width, groups[1] * height, groups[2] * depth
        push += struct.pack("<3I", x, y, z)
        if row:
            length = (
                row if isinstance(row, int) else struct.unpack_from("<I", push, row.place[0])[0]
            )
            x, y = length, -(-x // length)
        dispatch(push, (-(-x // across), -(-y // down), -(-z // deep)))

    return dispatch_tiles
