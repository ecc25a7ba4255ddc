"""`spvbuild devices`: lists the devices."""

from __future__ import annotations

import sys
import warnings

from spvbuild.runtime.devices import current_device, devices


def run() -> None:
    """Print a line for each device, with a star at the one in use."""
    with warnings.catch_warnings(record=True) as advice:
        warnings.simplefilter("always", RuntimeWarning)
        chosen = current_device()
    for index, device in enumerate(devices()):
        mark = "*" if device is chosen else " "
        print(f"{mark} {index}  {device.name}  ({device.kind}; {device.driver})")
    for each in advice:
        print(f"spvbuild: {each.message}", file=sys.stderr)
