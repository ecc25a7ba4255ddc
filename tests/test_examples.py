"""Each example checks itself against NumPy. Here it is built into a wheel, and run from that."""

import os
import shutil

import pytest

from tests.support import tools
from tests.support.projects import Project, wheel_contents

PACKAGES = {"glsl": "glsl_demo"}
SANITIZING = {"SPVBUILD_DEVICE": "simulator", "SPVBUILD_SANITIZE": "1"}


@pytest.mark.parametrize(
    "name", ["demo", "glsl", "histogram", "matrix_product", "n_body", "picture", "scan"]
)
def test_it_agrees_with_numpy_on_both_devices(tmp_path, name):
    project = Project(tmp_path / "empty")
    project.root = shutil.copytree(tools.ROOT / "examples" / name, tmp_path / "project")
    no_compilers = {} if name == "glsl" else {"PATH": ""}
    wheel = project.hook("build_wheel", tmp_path / "dist", env=os.environ | no_compilers)
    assert any(file.endswith(".spv") for file in wheel_contents(wheel))
    code = (
        f"import sys; sys.path.insert(0, sys.argv[1]); import {PACKAGES.get(name, name)}.__main__"
    )
    for device in ({}, SANITIZING):
        assert "agree with NumPy" in tools.python(
            code, wheel, cwd=tmp_path, env=os.environ | device
        )
