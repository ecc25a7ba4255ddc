"""Run a command on conda-forge's Mesa and tools, which have cooperative matrices.

python tools/new_mesa.py python tools/dev.py test
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

PREFIX = Path(__file__).resolve().parent.parent / ".venvs" / "mesa"
PACKAGES = "mesa-lavapipe libvulkan-loader shaderc spirv-tools vulkan-validation-layers"


def environment() -> dict[str, str]:
    """Installs them first, if it must."""
    if not (stamp := PREFIX / "made-from").exists() or stamp.read_text() != PACKAGES:
        if not shutil.which("micromamba"):
            raise SystemExit("this needs micromamba: see https://mamba.readthedocs.io")
        create = ["micromamba", "create", "--yes", "--quiet", "--prefix", str(PREFIX)]
        subprocess.run([*create, "--channel", "conda-forge", *PACKAGES.split()], check=True)
        stamp.write_text(PACKAGES)
    vulkan = PREFIX / "share" / "vulkan"
    return {
        "PATH": f"{PREFIX / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "LD_LIBRARY_PATH": str(PREFIX / "lib"),
        "VK_DRIVER_FILES": str(next(vulkan.glob("icd.d/lvp_icd*.json"))),
        "VK_LAYER_PATH": str(vulkan / "explicit_layer.d"),
    }


if __name__ == "__main__":
    if not sys.argv[1:]:
        raise SystemExit(__doc__)
    raise SystemExit(subprocess.call(sys.argv[1:], env=os.environ | environment()))
