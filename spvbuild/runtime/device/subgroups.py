"""Which pipelines ask for full subgroups of the size that their device reports.

Unasked, a device may run fewer lanes: Intel's report 32 and run 8 or 16.
"""

from __future__ import annotations

from typing import NamedTuple

from spvbuild.runtime.device.interface import Device, Shader


class SubgroupRequest(NamedTuple):
    """What a pipeline asks of its subgroups."""

    full: bool = False
    """Whether every lane of every subgroup must hold an invocation."""
    size: int = 0
    """The number of lanes; 0 leaves it to the driver."""


def uses_matrices(shader: Shader) -> bool:
    """Return whether a shader uses cooperative matrices."""
    return "CooperativeMatrixKHR" in shader.binary.capabilities


def request(shader: Shader, device: Device) -> SubgroupRequest:
    """Return what a shader must ask for. Subgroup operations alone need nothing in a shader."""
    is_python_with_lanes = shader.entry.function and "GroupNonUniform" in shader.binary.capabilities
    if not (shader.launch.full_subgroups or uses_matrices(shader) or is_python_with_lanes):
        return SubgroupRequest()
    size = device.subgroup_size
    is_whole = not shader.entry.workgroup[0] % size
    return SubgroupRequest(is_whole and device.has("computeFullSubgroups"), size)
