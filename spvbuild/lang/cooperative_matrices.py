"""Cooperative matrices: tiles that a whole subgroup holds, and multiplies in one step."""

from __future__ import annotations

from typing import Any

from spvbuild.lang.decorators import device_only

__all__ = ["matrix_fill", "matrix_load", "matrix_multiply_add", "matrix_store"]


@device_only
def matrix_fill(element: Any, shape: tuple[int, int], value: Any, use: str = "accumulator") -> Any:
    """A tile with `value` everywhere. `use` is its place: `a`, `b` or `accumulator`."""


@device_only
def matrix_load(
    array: Any, corner: tuple[Any, Any], shape: tuple[int, int], use: str, fill: Any = None
) -> Any:
    """The tile of a 2-D array that starts at the (row, column) `corner`.

    With `fill`, the tile may reach outside the array, and has that value there.
    """


@device_only
def matrix_store(array: Any, corner: tuple[Any, Any], matrix: Any, clip: bool = False) -> None:
    """Write a tile into a 2-D array. With `clip`, what falls outside the array is left out."""


@device_only
def matrix_multiply_add(a: Any, b: Any, accumulator: Any) -> Any:
    """Return `a @ b + accumulator`, for three cooperative matrices."""
