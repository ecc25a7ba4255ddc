"""Reductions and scans over a workgroup. Each is also a barrier, which all of it must reach."""

from __future__ import annotations

from typing import Any

from spvbuild.lang.decorators import device_only

__all__ = ["group_exclusive_sum", "group_inclusive_sum", "group_max", "group_min", "group_sum"]


@device_only
def group_sum(value: Any) -> Any:
    """The sum of `value` over the workgroup, in an order that the device chooses."""


@device_only
def group_min(value: Any) -> Any:
    """The minimum of `value` over the workgroup, or NaN if there is one."""


@device_only
def group_max(value: Any) -> Any:
    """The maximum of `value` over the workgroup, or NaN if there is one."""


@device_only
def group_inclusive_sum(value: Any) -> Any:
    """The sum of `value` over this invocation and those with a lower `local_id.flat`."""


@device_only
def group_exclusive_sum(value: Any) -> Any:
    """The sum of `value` over the invocations with a lower `local_id.flat`."""
