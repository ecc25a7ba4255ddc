"""Finding the Vulkan loader. Linux's loader stands in for a Mac's, under its name and place."""

import os
import shutil
from pathlib import Path

import pytest
import vulkan

from tests.support import tools

pytestmark = pytest.mark.vulkan
ON_A_MAC = """
import sys, numpy as np, spvbuild as spv
from spvbuild.runtime.vulkan import loader
from spvbuild.cli import main
sys.platform, loader._MAC_PREFIXES, sys.prefix = "darwin", ("brew",), "python"
sys.stderr = sys.stdout
main(["devices"])
print(spv.to_device(np.arange(3)).numpy(), loader.os.environ.get("VK_ADD_DRIVER_FILES"))
"""


@pytest.fixture
def on_a_mac(tmp_path):
    """Runs `spvbuild devices` with a `vulkan` package for which the system's search fails."""
    package = shutil.copytree(vulkan.__path__[0], tmp_path / "vulkan")
    code = (package / "_vulkan.py").read_text().replace("libvulkan.so.1", "libvulkan.missing")
    (package / "_vulkan.py").write_text(code)
    unset = dict.fromkeys(["VULKAN_SDK", "HOMEBREW_PREFIX", "SPVBUILD_DEVICE"], "")

    def run(files, **variables):
        for name, original in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).symlink_to(original)
        variables = os.environ | unset | {"HOME": str(tmp_path)} | variables
        return tools.python(ON_A_MAC, cwd=tmp_path, env=variables)

    return run


def real_loader():
    return next(w for w in Path("/proc/self/maps").read_text().split() if "/libvulkan.so" in w)


def test_homebrews_loader_is_found_after_one_that_cannot_be_opened(on_a_mac):
    files = {"sdk/lib/libvulkan.1.dylib": __file__, "brew/lib/libvulkan.dylib": real_loader()}
    output = on_a_mac(files, VULKAN_SDK="sdk")
    assert output.endswith("[0 1 2] None") and "1  simulator" in output


def test_the_newest_sdk_in_the_users_folder_is_used_with_its_driver(on_a_mac, tmp_path):
    manifest = "share/vulkan/icd.d/MoltenVK_icd.json"
    driver = min(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))
    files = {}
    for version in ("1.4.99.0", "1.4.321.0"):
        files[f"VulkanSDK/{version}/macOS/lib/libvulkan.1.dylib"] = real_loader()
        files[f"VulkanSDK/{version}/macOS/{manifest}"] = driver
    assert on_a_mac(files).endswith(f"[0 1 2] {tmp_path}/VulkanSDK/1.4.321.0/macOS/{manifest}")


@pytest.mark.parametrize(
    ("file", "reason"),
    [
        ("libMoltenVK.dylib", "nor in python/lib, brew/lib (brew/lib/libMoltenVK.dylib is only the driver"),
        ("libvulkan.1.dylib", "brew/lib/libvulkan.1.dylib cannot be opened"),
    ],
)  # fmt: skip
def test_without_a_loader_the_warning_says_why_and_what_to_install(on_a_mac, file, reason):
    output = on_a_mac({f"brew/lib/{file}": __file__})
    assert reason in output and "brew install vulkan-loader molten-vk" in output
