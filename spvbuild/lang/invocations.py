"""Where an invocation is: in the grid, in its workgroup and in its subgroup."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NoReturn

from spvbuild.errors import Error

__all__ = [
    "global_id",
    "grid_size",
    "group_id",
    "group_size",
    "lane_id",
    "local_id",
    "num_groups",
    "num_subgroups",
    "subgroup_id",
    "subgroup_size",
]


class BuiltIn:
    """A built-in variable, such as `spv.lane_id`, which has a value only inside a kernel."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"spv.{self.name}"


class Position(BuiltIn):
    """A built-in with three axes. `flat` is an id's linear index, x first, or a size's product."""

    if TYPE_CHECKING:
        x: int
        y: int
        z: int
        flat: int

        def __iter__(self) -> Iterator[int]: ...
        def __getitem__(self, axis: int) -> int: ...
        def __getattr__(self, swizzle: str) -> Any: ...
    else:

        @property
        def x(self) -> NoReturn:
            raise Error(f"{self} has a value only inside a @spv.kernel function")

        y = z = flat = x


def _number(name: str) -> Any:
    return BuiltIn(name)


global_id = Position("global_id")
"""The invocation's index in the grid, as `.x`, `.y`, `.z`, a swizzle such as `.xy`, or `.flat`."""
grid_size = Position("grid_size")
"""The number of invocations along each axis of the grid. `.flat` is their product."""
local_id = Position("local_id")
"""The invocation's index in its workgroup, like CUDA's `threadIdx`."""
group_size = Position("group_size")
"""The number of invocations along each axis of a workgroup, like CUDA's `blockDim`."""
group_id = Position("group_id")
"""The workgroup's index in the grid, like CUDA's `blockIdx`."""
num_groups = Position("num_groups")
"""The number of workgroups along each axis of the grid, like CUDA's `gridDim`."""
lane_id: int = _number("lane_id")
"""The invocation's index in its subgroup."""
subgroup_size: int = _number("subgroup_size")
"""The number of lanes in a subgroup, like CUDA's `warpSize`."""
subgroup_id: int = _number("subgroup_id")
"""The subgroup's index in its workgroup."""
num_subgroups: int = _number("num_subgroups")
"""The number of subgroups in a workgroup."""
