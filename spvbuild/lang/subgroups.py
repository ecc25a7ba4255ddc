"""Operations across the active lanes of a subgroup, which are those that reach the call."""

from __future__ import annotations

from typing import Any

from spvbuild.lang.decorators import device_only

__all__ = [
    "subgroup_all",
    "subgroup_and",
    "subgroup_any",
    "subgroup_ballot",
    "subgroup_elect",
    "subgroup_exclusive_product",
    "subgroup_exclusive_sum",
    "subgroup_first",
    "subgroup_inclusive_product",
    "subgroup_inclusive_sum",
    "subgroup_max",
    "subgroup_min",
    "subgroup_or",
    "subgroup_product",
    "subgroup_shuffle",
    "subgroup_shuffle_down",
    "subgroup_shuffle_up",
    "subgroup_shuffle_xor",
    "subgroup_sum",
    "subgroup_xor",
]


@device_only
def subgroup_sum(value: Any) -> Any:
    """The sum of `value` over the subgroup's active lanes, in an order that the device chooses."""


@device_only
def subgroup_product(value: Any) -> Any:
    """The product of `value` over the subgroup's active lanes."""


@device_only
def subgroup_min(value: Any) -> Any:
    """The minimum of `value` over the subgroup's active lanes."""


@device_only
def subgroup_max(value: Any) -> Any:
    """The maximum of `value` over the subgroup's active lanes."""


@device_only
def subgroup_and(value: Any) -> Any:
    """The bitwise and of `value` over the subgroup's active lanes."""


@device_only
def subgroup_or(value: Any) -> Any:
    """The bitwise or of `value` over the subgroup's active lanes."""


@device_only
def subgroup_xor(value: Any) -> Any:
    """The bitwise xor of `value` over the subgroup's active lanes."""


@device_only
def subgroup_inclusive_sum(value: Any) -> Any:
    """The sum of `value` over this lane and those below it."""


@device_only
def subgroup_exclusive_sum(value: Any) -> Any:
    """The sum of `value` over the lanes below this one."""


@device_only
def subgroup_inclusive_product(value: Any) -> Any:
    """The product of `value` over this lane and those below it."""


@device_only
def subgroup_exclusive_product(value: Any) -> Any:
    """The product of `value` over the lanes below this one."""


@device_only
def subgroup_any(condition: Any) -> Any:
    """Whether the condition holds in any active lane."""


@device_only
def subgroup_all(condition: Any) -> Any:
    """Whether the condition holds in every active lane."""


@device_only
def subgroup_ballot(condition: Any) -> Any:
    """A `Vec4[u32]` with a bit for each lane in which the condition holds, lowest first."""


@device_only
def subgroup_elect() -> Any:
    """True in the lowest active lane only."""


@device_only
def subgroup_first(value: Any) -> Any:
    """The `value` of the subgroup's lowest active lane."""


@device_only
def subgroup_shuffle(value: Any, lane: Any) -> Any:
    """The `value` of the given lane, or this lane's own if that one is inactive."""


@device_only
def subgroup_shuffle_xor(value: Any, mask: Any) -> Any:
    """The `value` of lane `lane_id ^ mask`, or this lane's own if that one is not there."""


@device_only
def subgroup_shuffle_up(value: Any, delta: Any) -> Any:
    """The `value` of lane `lane_id - delta`, or this lane's own if that one is not there."""


@device_only
def subgroup_shuffle_down(value: Any, delta: Any) -> Any:
    """The `value` of lane `lane_id + delta`, or this lane's own if that one is not there."""
