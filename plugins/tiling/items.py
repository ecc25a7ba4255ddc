"""The items of a tile, and which of them stand for the rest."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Final

Item = tuple[int, ...]
"""A place in the tile."""


class Items:
    """Sets of axes are bits. A value that varies along some is made for the items `along` them."""

    FIRST: Final = (0, 0, 0)

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self.axes = sum(1 << axis for axis, size in enumerate(shape) if size > 1)
        self._along: dict[int, list[Item]] = {}

    def along(self, axes: int) -> list[Item]:
        if axes not in self._along:
            spans = [range(size if axes >> at & 1 else 1) for at, size in enumerate(self.shape)]
            self._along[axes] = [item[::-1] for item in product(*spans[::-1])]
        return self._along[axes]

    def count(self, weights: Sequence[float]) -> float:
        """The sum of a weight for each set of axes, times the items along it."""
        return sum(weight * len(self.along(axes)) for axes, weight in enumerate(weights) if weight)

    def first_of(self, item: Item, axes: int) -> Item:
        """The item that stands for this one, in a value that varies along those axes."""
        x, y, z = item
        return (x if axes & 1 else 0, y if axes & 2 else 0, z if axes & 4 else 0)

    def beside(self, first: Item, fixed: int, axes: int) -> list[Item]:
        """Those along `axes` that `first` stands for along `fixed`."""
        return [item for item in self.along(axes) if self.first_of(item, fixed) == first]

    def moved(self, item: Item, axis: int, by: int) -> Item:
        return (*item[:axis], item[axis] + by, *item[axis + 1 :])
