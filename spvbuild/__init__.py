"""Ship GPU kernels in a pure Python wheel, and run them on any Vulkan device."""

import importlib
from typing import TYPE_CHECKING

from spvbuild.errors import Error, OutOfBounds

__all__ = [
    "Device",
    "DeviceArray",
    "Error",
    "Kernel",
    "Launcher",
    "OutOfBounds",
    "devices",
    "empty",
    "load",
    "synchronize",
    "to_device",
    "use_device",
    "zeros",
]

if TYPE_CHECKING:
    from spvbuild.loader import load
    from spvbuild.runtime.arrays import DeviceArray, empty, to_device, zeros
    from spvbuild.runtime.device import Device
    from spvbuild.runtime.devices import devices, synchronize, use_device
    from spvbuild.runtime.kernel import Kernel
    from spvbuild.runtime.launcher import Launcher
else:
    # Imported on first use, so that a build does not wait for NumPy.
    _HOMES = {
        "loader": ["load"],
        "runtime.arrays": ["DeviceArray", "empty", "to_device", "zeros"],
        "runtime.device": ["Device"],
        "runtime.devices": ["devices", "synchronize", "use_device"],
        "runtime.kernel": ["Kernel"],
        "runtime.launcher": ["Launcher"],
    }

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(f"spvbuild.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module 'spvbuild' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
