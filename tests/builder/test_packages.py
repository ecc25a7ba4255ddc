"""Which folders are a project's packages."""

import zipfile

import pytest

from spvbuild.builder import packages
from spvbuild.builder.layouts import usual_packages
from spvbuild.builder.origins import installed_files, trace_packages
from spvbuild.builder.project import Project
from tests.support import projects


def relative(found, root):
    return {name: path.relative_to(root).as_posix() for name, path in found.items()}


def test_a_trial_wheel_is_made_again_only_when_it_may_differ(project, monkeypatch):
    asked, ask = [], packages._ask
    monkeypatch.setattr(packages, "_ask", lambda *given: asked.append(given) or ask(*given))

    def found(files):
        return sorted(Project(project.write(files).root).packages), len(asked)

    assert found({}) == (["demo"], 0)
    project.configure('[tool.setuptools.packages.find]\ninclude = ["demo*"]')
    assert found({}) == (["demo"], 1)
    assert found({"demo/k.comp": "", "build/spvbuild/demo/k.spv": ""}) == (["demo"], 1)
    assert found({"demo/more/__init__.py": ""}) == (["demo", "demo.more"], 2)
    script = (
        "from setuptools import *; setup(ext_modules=[Extension('x', ['x.c'])], scripts=['x.c'])"
    )
    assert found({"setup.py": script, "x.c": "not C"}) == (["demo", "demo.more"], 3)
    assert found({})[1] == 4
    assert not list(project.root.glob("*.egg-info"))


@pytest.mark.parametrize(
    ("sources", "shipped", "expected"),
    [
        (  # Renamed, beside a folder with the same empty file.
            {"code/__init__.py": "", "code/m.py": "m", "other/__init__.py": ""},
            {"demo/__init__.py": "", "demo/m.py": "m"},
            {"demo": "code"},
        ),
        (  # Renamed, with nothing to know it by.
            {"code/__init__.py": "", "tests/__init__.py": ""},
            {"demo/__init__.py": ""},
            {"demo": "code"},
        ),
        (  # An old copy is in a usual place.
            {"demo/__init__.py": "old", "bindings/demo/__init__.py": "new"},
            {"demo/__init__.py": "new"},
            {"demo": "bindings/demo"},
        ),
        (  # The build rewrote one package and generated another.
            {"a/demo/__init__.py": "v = None", "other/__init__.py": ""},
            {"demo/__init__.py": "v = 1", "demo/made/__init__.py": "", "version.py": "1"},
            {"demo": "a/demo"},
        ),
        (  # Shaders from elsewhere, a namespace, a lone module, and a wheel's data folder.
            {"src/ns/demo/__init__.py": "", "gpu/k.comp": "k", "extra/lone.py": "l"},
            {"ns/demo/__init__.py": "", "ns/demo/s/k.comp": "k", "d-1.data/purelib/lone.py": "l"},
            {"ns.demo": "src/ns/demo", "ns.demo.s": "gpu", "lone": "extra/lone.py"},
        ),
    ],
)
def test_a_wheels_packages_are_traced_to_their_folders(tmp_path, sources, shipped, expected):
    root = projects.Project.at(tmp_path / "project").write(sources).root
    with zipfile.ZipFile(tmp_path / "draft.whl", "w") as wheel:
        for name, text in shipped.items():
            wheel.writestr(name, text)
        found = trace_packages(root, installed_files(wheel), [".py", ".comp"], {})
    assert relative(found, root) == expected


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("my_demo/__init__.py", {"my_demo": "my_demo"}),
        ("src/other/__init__.py", {"other": "src/other"}),
        ("src/ns/part/__init__.py", {"ns.part": "src/ns/part"}),
        ("bindings/python/my_demo/__init__.py", {"my_demo": "bindings/python/my_demo"}),
        ("lib/__init__.py", {"my_demo": "lib"}),
        ("src/my_demo/k.comp", {"my_demo": "src/my_demo"}),
        ("my_demo.py", {"my_demo": "my_demo.py"}),
    ],
)
def test_the_usual_layouts_are_known_without_a_backend(tmp_path, file, expected):
    others = ["tests/__init__.py", "third_party/x/__init__.py", "noxfile.py", "include/k.h"]
    files = {"pyproject.toml": 'project.name = "My-Demo"', **dict.fromkeys([file, *others], "")}
    assert (
        relative(usual_packages(projects.Project.at(tmp_path).write(files).root), tmp_path)
        == expected
    )
