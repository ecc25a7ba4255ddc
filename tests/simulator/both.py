"""Runs one launch on the driver and on the simulator."""

import numpy as np

import spvbuild as spv
from spvbuild.runtime.devices import current_device


def results_on(device, launcher, *arguments):
    """Copies of the arguments, after the launch."""
    before, copies = current_device(), [_copy(argument) for argument in arguments]
    spv.use_device(device)
    try:
        launcher(*copies)
    finally:
        spv.use_device(before)
    return copies


def on_both(launcher, *arguments):
    """The last argument after the launch: (on the simulator, which is chosen; on the driver)."""
    return [results_on(device, launcher, *arguments)[-1] for device in (current_device(), 0)]


def _copy(argument):
    if isinstance(argument, list):
        return list(map(_copy, argument))
    return argument.copy() if isinstance(argument, np.ndarray) else argument
