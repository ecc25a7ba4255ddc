"""Describes a launch as an effect, for a tape or a recording."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from spvbuild.runtime.arrays.device_array import DeviceArray, as_array
from spvbuild.runtime.arrays.images import Image
from spvbuild.runtime.device.effects import Effect, observe
from spvbuild.runtime.device.interface import Groups
from spvbuild.runtime.launch.program import Program

_IMMUTABLE_OR_SHARED = (DeviceArray, int, float, Image)


class ObservedLaunch(NamedTuple):
    """The details of a launch's effect, whose inputs are the arguments in order."""

    program: Program
    """The kernel: the overload that the call resolved to, with its constants."""
    groups: Groups
    grid: bytes
    """The packed number of invocations, for a kernel that is pushed it."""
    scalar_arrays: tuple[DeviceArray, ...]
    """The device arrays that were given as scalars, and so were read on the host."""


def observe_launch(
    program: Program, groups: Groups, grid: bytes, args: tuple[Any, ...], queue: Callable[[], None]
) -> None:
    """Calls `queue` as a launch's effect. The host's values are copied if an adjoint needs them."""
    from spvbuild.artifact.gradients import ADJOINT  # Few launches are observed.

    outputs, inputs = program.outputs_in(program.resources_in(args)), list(args)
    scalar_arrays: tuple[DeviceArray, ...] = ()
    if any(key == ADJOINT for key, _ in program.loaded.build.metadata):
        inputs = list(map(_snapshot, args))
        for at in program.scalars_in(tuple(range(len(args)))):
            if type(args[at]) is DeviceArray:
                inputs[at], scalar_arrays = args[at].numpy()[()], (*scalar_arrays, args[at])
    details = ObservedLaunch(program, groups, grid, scalar_arrays)
    observe(Effect("launch", inputs, outputs, details), queue)


def _snapshot(value: Any) -> Any:
    if isinstance(value, _IMMUTABLE_OR_SHARED):
        return value
    if isinstance(value, Mapping):
        return {key: _snapshot(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return tuple(map(_snapshot, value))
    return copy.deepcopy(as_array(value, "an argument"))
