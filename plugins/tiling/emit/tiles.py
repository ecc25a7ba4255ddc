"""The layout of a workgroup's items along one axis of the grid."""

from __future__ import annotations

from typing import NamedTuple

from spvbuild_plugins.tiling.emit.builder import Index
from spvbuild_plugins.tiling.emit.module import ScheduledModule
from spvbuild_plugins.tiling.emit.sizes import Size
from spvbuild_plugins.tiling.form.kernel import Axis


class Span(NamedTuple):
    """The shape of a workgroup's tile along one axis."""

    axis: Axis
    invocations: Size | int
    items: Size | int
    """How many items each invocation does."""
    adjacent: Size | int = 1
    """How many of an invocation's items are neighbours. With 1, its accesses coalesce."""

    @property
    def covered(self) -> Size:
        """The number of items that the workgroup covers along the axis."""
        return Size(self.invocations) * self.items


class Tile(NamedTuple):
    """A span, with the position of the workgroup and of one invocation in it."""

    span: Span
    origin: Index
    """The workgroup's first id."""
    invocation: Index

    def offset(self, item: Index) -> Index:
        """The distance from the origin to one of the invocation's items."""
        _, invocations, items, adjacent = self.span
        if adjacent is items:
            return self.invocation * items + item
        return (item // adjacent * invocations + self.invocation) * adjacent + item % adjacent


def place_tiles(code: ScheduledModule, *spans: Span) -> list[Tile]:
    """Lays the grid out in tiles of one or two spans, with neighbours along the first."""
    origins = code.map_grid({span.axis: span.covered for span in spans})
    number, width = code.invocation, spans[0].invocations
    places = [number % width, number // width] if spans[1:] else [number]
    return list(map(Tile, spans, origins, places))
