"""Run a command on one Vulkan driver, or on the simulator. A missing driver goes into .venvs/.

python tools/on_driver.py NAME COMMAND...

mesa          the system's Mesa, on the CPU
new-mesa      conda-forge's Mesa, layer and tools, which have cooperative matrices
swiftshader   Chromium's driver, which has few optional features
simulator     spvbuild's own
pessimistic   the simulator, as the worst device that Vulkan allows
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

ENVIRONMENTS = Path(__file__).resolve().parent.parent / ".venvs"
_MESA_PACKAGES = "mesa-lavapipe libvulkan-loader shaderc spirv-tools vulkan-validation-layers"
_SWIFTSHADER_FILES = ("vk_swiftshader_icd.json", "libvk_swiftshader.so")
_DEVICE_CHOICES = ("SPVBUILD_DEVICE", "SPVBUILD_PESSIMISTIC")


def environment(name: str) -> dict[str, str]:
    """The whole environment of a process that runs on that driver, which is installed first."""
    inherited = {key: value for key, value in os.environ.items() if key not in _DEVICE_CHOICES}
    quiet = {"XDG_RUNTIME_DIR": tempfile.gettempdir()}  # Mesa complains if it is not set.
    return quiet | inherited | DRIVERS[name]()


def system_driver(name: str) -> dict[str, str]:
    """Selects one of the drivers of the system's Mesa, such as `lvp` or `radeon`."""
    if not (found := sorted(Path("/usr/share/vulkan/icd.d").glob(f"{name}_icd*.json"))):
        raise SystemExit(f"there is no {name} driver here; install mesa-vulkan-drivers")
    return {"VK_DRIVER_FILES": os.pathsep.join(map(str, found))}


def create_conda_prefix(prefix: Path, *arguments: str) -> None:
    """Install packages from conda-forge into a folder of their own."""
    if not shutil.which("micromamba"):
        raise SystemExit("this needs micromamba: see https://mamba.readthedocs.io")
    create = ["micromamba", "create", "--yes", "--quiet", "--prefix", str(prefix)]
    subprocess.run([*create, "--channel", "conda-forge", *arguments], check=True)


def _new_mesa() -> dict[str, str]:
    prefix = ENVIRONMENTS / "mesa"
    if not (stamp := prefix / "made-from").exists() or stamp.read_text() != _MESA_PACKAGES:
        create_conda_prefix(prefix, *_MESA_PACKAGES.split())
        stamp.write_text(_MESA_PACKAGES)
    vulkan = prefix / "share" / "vulkan"
    return {
        "PATH": f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "LD_LIBRARY_PATH": str(prefix / "lib"),
        "VK_DRIVER_FILES": str(next(vulkan.glob("icd.d/lvp_icd*.json"))),
        "VK_LAYER_PATH": str(vulkan / "explicit_layer.d"),
    }


def _swiftshader() -> dict[str, str]:
    folder = ENVIRONMENTS / "swiftshader"
    if not folder.exists():
        ENVIRONMENTS.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=ENVIRONMENTS) as temporary:
            chromium, kept = _find_chromium(Path(temporary)), Path(temporary, "kept")
            kept.mkdir()
            for name in _SWIFTSHADER_FILES:
                shutil.copy(chromium / name, kept)
            kept.rename(folder)
    return {"VK_DRIVER_FILES": str(folder / _SWIFTSHADER_FILES[0])}


def _find_chromium(scratch: Path) -> Path:
    """The folder of an installed Chrome, or else of Debian's Chromium, unpacked in `scratch`."""
    chrome = Path("/opt/google/chrome")  # Ubuntu has no Chromium to download.
    if (chrome / _SWIFTSHADER_FILES[0]).exists():
        return chrome
    if not shutil.which("apt-get"):
        raise SystemExit("this needs Debian's apt-get, or Google Chrome")
    # With package lists of its own, it needs no root, and the system's may be old or missing.
    (scratch / "lists" / "partial").mkdir(parents=True)
    options = [f"-oDir::State::Lists={scratch / 'lists'}", f"-oDir::Cache={scratch}"]
    for command in (["update"], ["download", "chromium-common"]):
        done = subprocess.run(["apt-get", *options, *command], cwd=scratch, capture_output=True)
        if done.returncode:
            raise SystemExit(f"apt-get {' '.join(command)} failed:\n{done.stderr.decode()}")
    subprocess.run(["dpkg", "--extract", next(scratch.glob("*.deb")), scratch], check=True)
    return scratch / "usr" / "lib" / "chromium"


DRIVERS: dict[str, Callable[[], dict[str, str]]] = {
    "mesa": lambda: system_driver("lvp"),
    "new-mesa": _new_mesa,
    "swiftshader": _swiftshader,
    "simulator": lambda: {"SPVBUILD_DEVICE": "simulator"},
    "pessimistic": lambda: {"SPVBUILD_DEVICE": "simulator", "SPVBUILD_PESSIMISTIC": "1"},
}

if __name__ == "__main__":
    if not sys.argv[2:] or sys.argv[1] not in DRIVERS:
        raise SystemExit(__doc__)
    raise SystemExit(subprocess.call(sys.argv[2:], env=environment(sys.argv[1])))
