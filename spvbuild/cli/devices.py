"""`spvbuild devices`."""

from __future__ import annotations

from spvbuild.runtime.devices import chosen_device, devices


def run() -> None:
    chosen = chosen_device()
    for index, device in enumerate(devices()):
        mark = "*" if device is chosen else " "
        print(f"{mark} {index}  {device.name}  ({device.kind}; {device.driver})")
