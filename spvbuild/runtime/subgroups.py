"""Which pipelines ask for full subgroups of the size that their device reports.

Unasked, a device may run fewer lanes: Intel's report 32 and run 8 or 16.
"""

from __future__ import annotations

from typing import NamedTuple

from spvbuild.runtime.device import Device, Shader


class Request(NamedTuple):
    """What a pipeline asks of its subgroups."""

    full: bool = False
    """Whether every lane of every subgroup must hold an invocation."""
    size: int = 0
    """The number of lanes; 0 leaves it to the driver."""


def uses_matrices(shader: Shader) -> bool:
    return "CooperativeMatrixKHR" in shader.binary.capabilities


def request(shader: Shader, device: Device) -> Request:
    """A shader that only has subgroup operations keeps the meaning that Vulkan gives them."""
    if not (shader.launch.full_subgroups or uses_matrices(shader) or _is_python_with_lanes(shader)):
        return Request()
    size = device.subgroup_size
    is_whole = not shader.entry.workgroup[0] % size
    return Request(is_whole and device.has("computeFullSubgroups"), size)


def may_run_narrower(shader: Shader, device: Device) -> bool:
    """Whether a Python kernel may run with fewer lanes than `SubgroupSize` tells it."""
    is_told_the_truth = shader.binary.version >= (1, 6)
    return _is_python_with_lanes(shader) and not (is_told_the_truth or request(shader, device).full)


def _is_python_with_lanes(shader: Shader) -> bool:
    return bool(shader.entry.function) and "GroupNonUniform" in shader.binary.capabilities
