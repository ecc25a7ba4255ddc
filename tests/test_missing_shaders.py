"""What is said of a shader that cannot be loaded, and of a project that will ship none."""

import runpy
import sys
import warnings

import numpy as np
import pytest

import spvbuild as spv
from spvbuild.cli import main
from tests.support.projects import Project, filling, python_kernel

SHADERS = {"demo/blur_x.comp": filling(1), "demo/sub/blur_y.comp": filling(1)}
FOREIGN = '[build-system]\nbuild-backend = "hatchling.build"\n[project]\nname = "demo"\n'


@pytest.fixture
def error(project, monkeypatch):
    def error(name, place=project.root):
        monkeypatch.syspath_prepend(place)
        with pytest.raises(spv.Error) as raised:
            _ = spv.load("demo", name).spirv
        return str(raised.value)

    return error


def installed(project, files, generator):
    site = Project.at(project.root.parent / "site-packages").write(
        {"demo/__init__.py": "", **files}
    )
    info = {"RECORD": "demo/__init__.py,,\n", "WHEEL": f"Generator: {generator}\n"}
    return site.write({f"demo-1.dist-info/{name}": text for name, text in info.items()}).root


@pytest.mark.parametrize("place", ["project", "foreign project", "wheel"])
def test_a_misspelt_name_gets_the_near_ones_and_no_blame(project, error, place):
    folder = project.write({**SHADERS, "demo/blur.glsl": "// A header"}).root
    if place == "wheel":
        folder = installed(project, project.build(), "flit with spvbuild")
    elif place == "foreign project":
        project.write({"pyproject.toml": FOREIGN})
    assert error("blurx", folder).endswith("; did you mean 'blur_x' or 'sub/blur_y'?")
    assert "did you mean 'sub/blur_y'" in error("blur_y", folder)
    assert error("zzz", folder).endswith("; choose from blur_x, sub/blur_y")


@pytest.mark.parametrize("files", [{}, SHADERS], ids=["no sources", "sources"])
def test_a_wheel_of_another_backend_is_blamed(project, error, files):
    assert "built without spvbuild" in error("blur_x", installed(project, files, "flit"))


def test_a_wheel_of_ours_with_no_shaders_is_not_blamed(project, error):
    site = installed(project, {}, "flit with spvbuild")
    assert error("blur_x", site).endswith("; demo has no shaders")


def test_a_source_that_is_not_built_says_why(project, error):
    project.configure('exclude = ["sub"]').write({**SHADERS, "demo/web.wgsl": ""})
    assert "web.wgsl is there, but no front end takes WGSL" in error("web")
    assert "it is excluded" in error("sub/blur_y")


def test_a_project_of_another_backend_is_told_how_to_wrap_it(project, error):
    project.write({**SHADERS, "pyproject.toml": FOREIGN})
    assert 'backend = "hatchling.build" under [tool.spvbuild]' in error("blur_x")


def test_a_build_names_each_file_that_no_front_end_takes(project, capfd):
    project.configure('exclude = ["native"]').write(SHADERS)
    project.write(dict.fromkeys(["demo/a.wgsl", "demo/b.CL", "demo/c.cu", "demo/native/d.cu"], ""))
    main(["build", str(project.root)])
    lines = capfd.readouterr().err.splitlines()
    assert [line.partition(": warning: no front end takes")[0] for line in lines] == [
        "demo/a.wgsl",
        "demo/b.CL",
        "demo/c.cu",
    ]


def warnings_of(*kernels):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for kernel in kernels:
            kernel[1](np.zeros(1, np.uint32))
    return [str(each.message) for each in caught]


@pytest.mark.parametrize("kind", ["shader", "python"])
def test_sources_that_another_backend_will_ship_warn_once(project, monkeypatch, kind):
    project.write({**SHADERS, "pyproject.toml": FOREIGN + "[tool.spvbuild]"})
    project.write(dict.fromkeys(["demo/m.py", "tests/m.py"], python_kernel(1)))
    monkeypatch.syspath_prepend(project.root)

    def kernel(folder="demo"):
        if kind == "shader" and folder == "demo":
            return spv.load("demo", "blur_x")
        return runpy.run_path(str(project.root / folder / "m.py"), run_name="m")["k"]

    assert warnings_of(kernel("tests")) == []
    (warning,) = warnings_of(kernel(), kernel())
    assert "wheel will have no built kernels" in warning and "hatchling.build" in warning
    sys.modules.pop("demo", None)
