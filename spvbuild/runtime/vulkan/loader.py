"""Finds the Vulkan loader where the system's own search does not, and says why there is none."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path
from typing import Any

from spvbuild.errors import DeviceError

_NAMES = {
    "darwin": ("libvulkan.1.dylib", "libvulkan.dylib"),
    "win32": ("vulkan-1.dll",),
    "linux": ("libvulkan.so.1",),
}
_INSTALL = {
    "darwin": "run `brew install vulkan-loader molten-vk`, or install the Vulkan SDK",
    "win32": "install your GPU's driver from its maker, which brings Vulkan",
    "linux": "install your GPU's Vulkan driver, or Mesa's, which also runs on a CPU"
    " (`apt install libvulkan1 mesa-vulkan-drivers`)",
}
_MAC_PREFIXES = ("/opt/homebrew", "/usr/local", "/opt/local")
"""Homebrew's on Apple silicon; Homebrew's on Intel, and the SDK's for all users; MacPorts's."""
_DRIVER_VARIABLES = ("VK_DRIVER_FILES", "VK_ICD_FILENAMES")


class NoLoader(DeviceError):
    """There is no Vulkan loader that this process can open. The message says why."""


def import_vulkan() -> Any:
    """Import the `vulkan` package, which asks the system for the loader only by its bare name."""
    try:
        import vulkan
    except OSError:
        bindings, failures = sys.modules.get("vulkan._vulkancache"), []  # The import leaves it.
    else:
        return vulkan
    if bindings is None:
        raise NoLoader("the `vulkan` package cannot be imported")
    for prefix in _prefixes():
        for path in filter(os.path.exists, (prefix / "lib" / name for name in _NAMES[_system()])):
            try:
                library = bindings.ffi.dlopen(str(path))
            except OSError as error:  # As when it is for another processor.
                failures.append(f"{path} cannot be opened ({error})")
                break
            _add_driver_of_sdk(prefix)
            return _import_with(library, bindings)
    raise NoLoader("; ".join(failures) or _not_found())


def why_no_device() -> str:
    """The reason why Vulkan lists no usable device, and then what to install."""
    try:
        import_vulkan()
    except NoLoader as error:
        reason = str(error)
    else:
        reason = "the Vulkan loader has no driver with such a device"
        if name := next(filter(os.environ.get, _DRIVER_VARIABLES), None):
            reason += f", and {name} limits it to {os.environ[name]}"
    return f"{reason}; {_INSTALL[_system()]}"


def _system() -> str:
    return sys.platform if sys.platform in _NAMES else "linux"


def _prefixes() -> list[Path]:
    """The folders whose `lib` may have a loader, in the order of preference."""
    named = [os.environ.get("VULKAN_SDK"), sys.prefix]
    if _system() == "darwin":
        named += [os.environ.get("HOMEBREW_PREFIX"), *_MAC_PREFIXES]
        sdks = map(str, Path(os.path.expanduser("~/VulkanSDK")).glob("*/macOS"))
        named += sorted(sdks, key=lambda sdk: [*map(int, re.findall(r"\d+", sdk))], reverse=True)
    return list(dict.fromkeys(Path(each) for each in named if each))


def _not_found() -> str:
    folders = [prefix / "lib" for prefix in _prefixes()]
    reason = (
        f"the Vulkan loader, {_NAMES[_system()][0]}, is neither on the system's library path nor"
        f" in {', '.join(map(str, folders))}"
    )
    if driver := next(filter(os.path.exists, (f / "libMoltenVK.dylib" for f in folders)), None):
        reason += f" ({driver} is only the driver, and needs the loader too)"
    return reason


def _add_driver_of_sdk(prefix: Path) -> None:
    """The loader of an SDK in a user's folder does not look for the MoltenVK beside it."""
    manifest = Path("share", "vulkan", "icd.d", "MoltenVK_icd.json")
    is_in_system = any(os.path.exists(each / manifest) for each in _MAC_PREFIXES)
    if (prefix / manifest).exists() and not is_in_system:
        os.environ.setdefault("VK_ADD_DRIVER_FILES", str(prefix / manifest))


def _import_with(library: Any, bindings: Any) -> Any:
    """Import `vulkan` with a loader that is open already. It has no setting for that."""
    ffi = bindings.ffi

    class Opened:
        def __getattr__(self, name: str) -> Any:
            return (lambda _: library) if name == "dlopen" else getattr(ffi, name)

    bindings.ffi = Opened()
    try:
        import vulkan
    finally:
        bindings.ffi = ffi
    for module in (vulkan, sys.modules["vulkan._vulkan"]):
        vars(module)["ffi"] = ffi
    return vulkan
