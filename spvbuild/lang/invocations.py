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


global_id, grid_size = Position("global_id"), Position("grid_size")
local_id, group_size = Position("local_id"), Position("group_size")
group_id, num_groups = Position("group_id"), Position("num_groups")
lane_id: int = _number("lane_id")
subgroup_size: int = _number("subgroup_size")
subgroup_id: int = _number("subgroup_id")
num_subgroups: int = _number("num_subgroups")
