"""Finds the particles near each particle in the unit square, wholly on the device.

The particles are sorted by the cell of a grid that they lie in. Each then searches only the nine
cells around it.
"""

import numpy as np

import spvbuild as spv
from spvbuild import Array, DeviceArray, Vec2, f32, i32


@spv.kernel
def count_in_cells(cells: Array[i32], counts: Array[i32]) -> None:
    """Counts each particle one place after its cell, so that a prefix sum gives cells' starts."""
    counts[cells[spv.global_id.x] + 1] += 1


@spv.kernel
def search(
    points: Array[Vec2[f32]],
    cells: Array[i32],
    starts: Array[i32],
    side: int,
    radius: float,
    found: Array[i32],
    nearest: Array[i32],
) -> None:
    """Counts the others within `radius` of each point, and finds the nearest, or else -1."""
    i = spv.global_id.x
    row, column = divmod(cells[i], side)
    count, closest, least = 0, -1, f32(np.inf)
    for y in range(max(row - 1, 0), min(row + 2, side)):
        # Three cells of a row are one run of the sorted points.
        first, end = y * side + max(column - 1, 0), y * side + min(column + 2, side)
        for j in range(starts[first], starts[end]):
            offset = points[j] - points[i]
            squared = (offset * offset).sum()
            if j != i and squared < radius * radius:
                count += 1
                if squared < least:
                    closest, least = j, squared
    found[i], nearest[i] = count, closest


def neighbours(points: DeviceArray, radius: float) -> tuple[DeviceArray, DeviceArray]:
    """For each of the (n, 2) points: how many others lie within `radius`, and the nearest or -1."""
    count, side = len(points), max(int(1 / radius), 1)
    places = (points * side).astype(i32).clip(0, side - 1)
    cells = places[:, 1] * side + places[:, 0]
    counts = spv.zeros(side * side + 1, i32)
    count_in_cells[count](cells, counts)
    order, starts = cells.argsort(), counts.cumsum(dtype=i32)

    found, nearest = spv.empty(count, i32), spv.empty(count, i32)
    search[count](points[order], cells[order], starts, side, radius, found, nearest)
    # Back from the sorted order to the caller's.
    found[order] = found
    nearest[order] = np.where(nearest < 0, -1, order[nearest])
    return found, nearest
