"""Each example checks itself against NumPy. Here it is built into a wheel, and run from that."""

import os
import re
import shutil

import numpy as np
import pytest

from tests.support import tools
from tests.support.projects import Project, wheel_contents

PACKAGES = {"glsl": "glsl_demo"}
SANITIZING = {"SPVBUILD_DEVICE": "simulator", "SPVBUILD_SANITIZE": "1"}


@pytest.mark.parametrize(
    "name", ["demo", "encoder", "glsl", "histogram", "matrix_product", "n_body", "picture", "scan"]
)
def test_it_agrees_with_numpy_on_both_devices(tmp_path, name):
    project = Project(tmp_path / "empty")
    project.root = shutil.copytree(tools.ROOT / "examples" / name, tmp_path / "project")
    no_compilers = {} if name == "glsl" else {"PATH": ""}
    wheel = project.hook("build_wheel", tmp_path / "dist", env=os.environ | no_compilers)
    assert any(file.endswith(".spv") for file in wheel_contents(wheel))
    assert not any("~" in file for file in wheel_contents(wheel))
    code = (
        f"import sys; sys.path.insert(0, sys.argv[1]); import {PACKAGES.get(name, name)}.__main__"
    )
    for device in ({}, SANITIZING):
        assert "agree with NumPy" in tools.python(
            code, wheel, cwd=tmp_path, env=os.environ | device
        )


def test_the_encoder_is_plain_and_a_gpu_would_start_with_these_schedules(simulator, monkeypatch):
    monkeypatch.syspath_prepend(folder := tools.ROOT / "examples/encoder")
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    assert not re.search("workgroup|shared", (folder / "encoder/kernels.py").read_text())
    from encoder import Encoder, reference

    model, firsts = Encoder(reference.random_weights(layers=1, words=9), heads=12), []
    model.launch = lambda launcher, *given: firsts.append(
        (launcher.schedules(*given)[0].partition("-")[0], launcher.plan(*given).checked)
    )
    model(np.zeros((32, 128), int), [128] * 32)
    kinds, checked = zip(*firsts, strict=True)
    assert " ".join(kinds) == "stream rows tile tile rows tile tile rows tile tile rows stream rows"
    assert np.flatnonzero(checked).tolist() == [0, 11]  # Those two index by the ids and lengths.
