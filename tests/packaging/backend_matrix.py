"""Every backend, through real installers. It is slow, so pytest takes it only by name.

It needs a C compiler and cargo, and fetches the rest.
"""

import sys

import pytest

from tests.packaging.matrix import UV, checkout, environment, wheel  # noqa: F401
from tests.support import backends, tools
from tests.support.projects import Project, filling


@pytest.mark.parametrize("tool", ["pip", "build", "uv -e"])
@pytest.mark.parametrize("name", backends.BACKENDS)
def test_a_project_installs(wheel, tmp_path, name, tool):  # noqa: F811
    project = backends.write_project(tmp_path / "project", name, f"spvbuild @ {wheel.as_uri()}")
    # An editable install by meson-python compiles again at each import, with these tools.
    rebuilds = tool == "uv -e" and name == "meson-python"
    python = environment(tmp_path, wheel, "cffi", *[name, "ninja"] * rebuilds)
    install, expected = [*UV, "pip", "install", "--python", python], ["1", "2", "3", "prebuilt"]
    if tool == "pip":
        tools.run(python, "-m", "pip", "install", "--no-compile", project.root)
    elif tool == "build":  # Through the sdist.
        tools.run(*UV, "build", "-o", tmp_path / "dist", project.root)
        tools.run(*install, *tmp_path.glob("dist/*.whl"))
    else:
        tools.run(*install, *["--no-build-isolation"] * rebuilds, "-e", project.root)
        backends.edit(project, name)
        expected = ["44", "2", "6", "compiled"]
        explained = tools.run(python, "-m", "spvbuild", "explain", project.root).decode()
        assert all(file in explained for file in ("kernels.py", "s.comp", "t.comp"))
    assert backends.run_installed(name, tmp_path / "nothing", python) == expected


USE = """
import sys, numpy as np, spvbuild as spv
for package in sys.argv[1:]:
    spv.load(package, "s")[1](a := np.zeros(1, np.uint32))
    print(a[0])
"""


def test_uv_sync_builds_the_template_again_after_an_edit(wheel, tmp_path):  # noqa: F811
    tools.run(environment(tmp_path, wheel), "-m", "spvbuild", "new", "made", cwd=tmp_path)
    project = Project.at(tmp_path / "made")
    for value in (1, 2):
        project.write({"made/inner/s.comp": filling(value)})
        tools.run(*UV, "sync", "--no-editable", "--python", sys.executable, cwd=project.root)
        python = project.root / ".venv/bin/python"
        assert tools.python(USE, "made.inner", executable=python, cwd=tmp_path) == str(value)
