import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support import tools
from tests.support.projects import filling, python_kernel

RUN = """
import importlib, site, sys, numpy as np, spvbuild as spv
site.addsitedir(sys.argv[1])
for name in sys.argv[2:]:
    package, colon, path = name.partition(":")
    kernel = spv.load(package, path) if colon else importlib.import_module(package).k
    kernel[1](a := np.zeros(1, np.uint32))
    print(a[0])
"""


@pytest.fixture(params=["lenient", "strict"])
def install(request, project, tmp_path):
    """Installs the project, and gives the arguments that run kernels by name."""

    def install():
        wheel = project.hook(
            "build_editable", tmp_path / "dist", settings={"editable-mode": request.param}
        )
        zipfile.ZipFile(wheel).extractall(tmp_path / "site")
        return RUN, tmp_path / "site"

    return install


def test_it_follows_edits_and_new_kernels_in_every_layout(project, install, tmp_path):
    shutil.rmtree(project.root / "demo")
    project.configure(
        """
        defines = { N = 1 }
        [tool.setuptools]
        packages = ["demo", "demo.moved", "space", "space.part", "bare"]
        py-modules = ["lone"]
        package-dir = { "" = "src", "demo.moved" = "other" }
        """
    )
    shaders = ["src/demo/s.comp", "other/s.comp", "src/space/part/s.comp", "src/bare/s.comp"]
    packages = ["src/demo", "other", "src/space/part"]
    project.write({f"{folder}/__init__.py": "" for folder in packages})
    project.write(
        {
            **dict.fromkeys(shaders, filling("N")),
            "src/demo/m.py": "",
            "src/lone.py": python_kernel(1),
        }
    )
    run = install()
    project.write({name: filling(f"N + {n}") for n, name in enumerate(shaders, 1)})
    project.write({"src/lone.py": python_kernel(66), "src/demo/m.py": python_kernel(77)})
    project.write({"src/demo/new/t.comp": filling(88)})
    names = [
        "demo:s",
        "demo:moved/s",
        "space:part/s",
        "space.part:s",
        "bare:s",
        "lone",
        "demo.m",
        "demo:new/t",
    ]
    found = tools.python(*run, *names, cwd=tmp_path).split()
    assert found == ["2", "3", "4", "4", "5", "66", "77", "88"]


@pytest.mark.parametrize("install", ["lenient"], indirect=True)
def test_after_an_edit_four_processes_at_once_run_the_new_kernels(project, install, tmp_path):
    project.write({"demo/s.comp": filling(1), "demo/m.py": python_kernel(1)})
    command = [sys.executable, "-c", *install(), "demo:s", "demo.m"]
    project.write({"demo/s.comp": filling(22), "demo/m.py": python_kernel(33)})
    options = {
        "cwd": tmp_path,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
        "text": True,
    }
    processes = [subprocess.Popen(command, **options) for _ in range(4)]
    assert [process.communicate()[0] for process in processes] == ["22\n33\n"] * 4
