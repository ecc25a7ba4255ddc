"""Other Pythons, installers and tools. Too slow for every run, so pytest takes it only by name.

It needs `python3.10` and `python3.13` on the path, and fetches the rest.
"""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from spvbuild.builder.settings import read_pyproject
from tests.packaging.test_installed import committed_copy
from tests.packaging.test_stale_wheels import (
    COMPREHENSIONS,
    DEPENDENCY,
    EACH_CHANGE,
    RUN,
    USE_COMPREHENSIONS,
    every_change,
    with_path,
)
from tests.support import tools
from tests.support.projects import Project, filling, python_kernel

UV = [sys.executable, "-m", "uv"]
DEPENDENCIES = " ".join(read_pyproject(tools.ROOT)["project"]["dependencies"])
OLDEST = "setuptools=={}.0.*".format(*re.findall(r"setuptools>=(\d+)", DEPENDENCIES))
USE = """
import sys, numpy as np, spvbuild as spv, made
spv.load("made", "s")[1](a := np.zeros(1, np.uint32))
print(made.scaled_sum(2, [1], [1])[0], a[0], "pluggy" in sys.modules)
"""


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    return committed_copy(tmp_path_factory.mktemp("matrix") / "checkout")


@pytest.fixture(scope="module")
def wheel(checkout):
    tools.run(*UV, "build", "--wheel", "-o", checkout.parent, checkout)
    return next(checkout.parent.glob("*.whl"))


def environment(folder, *requirements, python=sys.executable):
    tools.run(*UV, "venv", "--python", python, folder / "environment")
    python = folder / "environment" / ("Scripts" if os.name == "nt" else "bin") / "python"
    tools.run(*UV, "pip", "install", "--python", python, "pip", *requirements)
    return python


def new_project(python, folder):
    tools.run(python, "-m", "spvbuild", "new", "made", cwd=folder)
    return Project.at(folder / "made").write({"made/s.comp": filling(7)})


@pytest.mark.parametrize("isolated", [True, False], ids=["isolated", "not isolated"])
@pytest.mark.parametrize("tool", ["pip", "build", "uv", "pip -e", "strict", "uv -e"])
@pytest.mark.parametrize(("version", "setuptools"), [("3.10", OLDEST), ("3.13", "setuptools")])
def test_a_new_project_installs(wheel, tmp_path, version, setuptools, tool, isolated):
    python = environment(tmp_path, wheel, setuptools, "build", python=f"python{version}")
    project = new_project(python, tmp_path)
    text = (project.root / "pyproject.toml").read_text()
    project.write({"pyproject.toml": text.replace("requires = [", f'requires = ["{setuptools}", ')})
    pip, uv = [python, "-m", "pip", "install"], [*UV, "pip", "install", "--python", python]
    options = [] if isolated else ["--no-build-isolation"]
    if tool == "build":
        tools.run(python, "-m", "build", *[] if isolated else ["--no-isolation"], project.root)
        tools.run(*uv, *project.root.glob("dist/*.whl"))
    else:
        options += ["--config-settings", "editable_mode=strict"] * (tool == "strict")
        options += ["-e"] * (tool not in ("pip", "uv"))
        tools.run(*uv if "uv" in tool else pip, *options, project.root)
    project.write({"made/s.comp": filling(8)})
    expected = "3.0 7 False" if tool in ("pip", "build", "uv") else "3.0 8 True"
    assert tools.python(USE, executable=python, cwd=python.parent) == expected


@pytest.mark.parametrize(("builder", "user"), [("3.10", "3.13"), ("3.13", "3.10")])
def test_a_wheel_never_compiles_on_another_python(wheel, tmp_path, builder, user):
    builds, runs = (environment(tmp_path / v, wheel, python=f"python{v}") for v in (builder, user))
    (tmp_path / "dep.py").write_text(DEPENDENCY)
    project = every_change(Project(tmp_path / "project", "demo")).write(
        {"demo/made.py": COMPREHENSIONS}
    )
    project.write({"demo/uses.py": "import dep\n" + python_kernel("dep.helper()")})
    env = with_path(tmp_path, tmp_path / "site")
    options = ["--no-deps", "--no-build-isolation", "--target", tmp_path / "site"]
    tools.run(builds, "-m", "pip", "install", *options, project.root, env=env)
    shutil.copy(tools.ROOT / "tests/support/changes.py", tmp_path)
    code = RUN + EACH_CHANGE.replace("tests.support.", "") + USE_COMPREHENSIONS
    code += "import demo.uses; demo.uses.k[1](a := np.zeros(1, np.uint32)); print(a[0])"
    assert tools.python(code, executable=runs, env=env, cwd=tmp_path) == "7\n212"


@pytest.mark.parametrize("origin", ["folder", "git", "find-links"])
def test_a_new_project_gets_spvbuild_from_where_it_came(checkout, wheel, tmp_path, origin):
    given = {
        "folder": [checkout],
        "git": [f"git+{checkout.as_uri()}"],
        "find-links": ["--find-links", wheel.parent, "--no-index", "--no-deps", "spvbuild"],
    }[origin]
    python = environment(tmp_path, *DEPENDENCIES.split())
    tools.run(python, "-m", "pip", "install", *given)
    project = new_project(python, tmp_path)
    tools.run(python, "-m", "pip", "install", project.root)
    assert tools.python(USE, executable=python, cwd=python.parent) == "3.0 7 False"


def test_pip_fetches_slangpy_for_a_build_and_for_an_editable_install(wheel, tmp_path):
    assert not shutil.which("slangc")
    python = environment(tmp_path, wheel)
    project = new_project(python, tmp_path)
    (project.root / "made/s.comp").unlink()
    source = "RWStructuredBuffer<uint> a; [numthreads(1, 1, 1)] void main() { a[0] = 9; }"
    tools.run(python, "-m", "pip", "install", project.write({"made/s.slang": source}).root)
    assert tools.python(USE, executable=python, cwd=python.parent) == "3.0 9 False"
    assert b"slangpy" not in tools.run(python, "-m", "pip", "list")
    tools.run(python, "-m", "pip", "install", "-e", project.root)
    project.write({"made/s.slang": source.replace("9", "10")})
    assert tools.python(USE, executable=python, cwd=python.parent) == "3.0 10 True"


def test_slang_with_slangc(tmp_path):
    """Slang's makers ship slangc in their slangtorch wheel."""
    tools.run(*UV, "pip", "install", "--no-deps", "--target", tmp_path, "slangtorch")
    (slangc,) = tmp_path.rglob("slangc*")
    slangc.chmod(0o755)
    path = f"{slangc.parent}{os.pathsep}{os.environ['PATH']}"
    tests = tools.ROOT / "tests/plugins/test_slang.py"
    tools.run(sys.executable, "-m", "pytest", tests, env={**os.environ, "PATH": path})


APPLICATION = (
    "import dep\n"
    + python_kernel("dep.helper() - 211")
    + """
import numpy as np, helper, local.inner, made
kernels = [k, helper.k, local.inner.k, *(spv.load(*n) for n in [("made", "s"), ("local", "s")])]
for kernel in [*kernels, spv.load("unimported", "s")]:
    kernel[1](a := np.zeros(1, np.uint32))
    print(a[0])
print(made.scaled_sum(2, [1], [1])[0])
assert spv.to_device(np.eye(99, dtype="f")).T.numpy().sum() == 99
values = np.random.default_rng(0).random(3000, np.float32)
assert np.allclose(np.sort(np.exp(spv.to_device(values))).cumsum(), np.sort(np.exp(values)).cumsum())
"""
)


def test_a_pyinstaller_bundle_has_every_kernel(wheel, tmp_path):
    python = environment(tmp_path, wheel, "pyinstaller")
    unimported = Project(tmp_path / "other", "unimported").write({"unimported/s.comp": filling(6)})
    projects = [new_project(python, tmp_path).root, unimported.root]
    tools.run(python, "-m", "pip", "install", "--no-build-isolation", *projects)
    local = Project(tmp_path / "application", "local").write(
        {
            "app.py": APPLICATION,
            "dep.py": DEPENDENCY,
            "helper.py": python_kernel(2),
            "local/inner.py": python_kernel(3),
            "local/s.comp": filling(5),
        }
    )
    local.configure('[tool.setuptools]\npackages = ["local"]')
    tools.run(
        python, "-m", "PyInstaller", "--distpath", tmp_path / "dist", "app.py", cwd=local.root
    )
    for folder in (*projects, local.root, tmp_path / "environment"):
        shutil.rmtree(folder)
    for device in ("0", "simulator"):
        only = {**os.environ, "PATH": "", "SPVBUILD_DEVICE": device}
        output = tools.run(tmp_path / "dist/app/app", env=only, cwd=Path(tmp_path.anchor))
        assert output.decode().split() == ["1", "2", "3", "7", "5", "6", "3.0"]
