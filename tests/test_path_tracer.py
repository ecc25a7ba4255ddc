"""The path tracer of examples/, against light that NumPy integrates and against its own wheel."""

import os
import shutil
from dataclasses import astuple

import numpy as np
import pytest
from PIL import Image

import spvbuild as spv
from tests.support import tools
from tests.support.projects import Project, wheel_contents

FOLDER = tools.ROOT / "examples/path_tracer"


def test_a_wall_is_as_bright_as_a_glowing_sphere_makes_it(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    from path_tracer import Material, Quad, Scene, Sphere, Vec

    # The sphere is behind the camera, and a grey wall at z = 0 fills the picture.
    centre, radius, colour, glow = np.array([1, 2, 8]), 4, np.array([0.2, 0.5, 0.8]), 1e4
    sphere = Sphere(Vec(*centre), radius, Material(Vec(1 / glow), glow))
    wall = Quad(Vec(-9, -9, 0), Vec(18, 0, 0), Vec(0, 18, 0), Material(Vec(*colour)))
    scene = Scene(*(np.array([astuple(each)], spv.dtype(type(each))) for each in (sphere, wall)))
    launcher, image = scene.render[16, 16], np.zeros((16, 16, 3), np.float32)
    launcher(image, 256)
    assert not launcher.plan(image, 256).checked

    y, x = (np.mgrid[:16, :16] + 0.5) / 16 - 0.5
    apart = centre - np.stack([2.8 * x, 1 - 2.8 * y, 0 * x], -1)
    form_factor = radius**2 * apart[..., 2] / np.linalg.norm(apart, axis=-1) ** 3
    quarters = [
        each.reshape(2, 8, 2, 8, 3).mean((1, 3))
        for each in (image, form_factor[..., None] * colour)
    ]
    assert quarters[0] == pytest.approx(quarters[1], rel=0.05)


def test_it_draws_its_picture_from_a_wheel(tmp_path):
    project = Project(tmp_path / "empty")
    project.root = shutil.copytree(FOLDER, tmp_path / "project")
    wheel = project.hook("build_wheel", tmp_path / "dist", env=os.environ | {"PATH": ""})
    assert any(file.endswith(".spv") for file in wheel_contents(wheel))
    code = (
        "import sys; sys.path.insert(0, sys.argv.pop(1)); import path_tracer.__main__;"
        " assert 'spvbuild_plugins.python' not in sys.modules"
    )
    assert "agree with NumPy" in tools.python(code, wheel, "32", "16", cwd=tmp_path)
    picture = np.asarray(Image.open(tmp_path / "path_tracer.png"))
    assert picture[8:24, :4].mean((0, 1)).argmax() == 0  # The red wall
    assert picture[8:24, -4:].mean((0, 1)).argmax() == 1  # The green one
