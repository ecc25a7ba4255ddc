"""`spvbuild new`, and what it makes."""

import json
import os
import sys
import zipfile
from importlib import metadata

import pytest

from spvbuild import ir
from spvbuild.builder.settings import read_pyproject
from spvbuild.cli import main, origin
from tests.support import tools
from tests.support.projects import Project, shader, wheel_contents


def passes_its_tests(folder, path, programs=""):
    """By default, no shader compiler is on the path."""
    environment = {**os.environ, "PYTHONPATH": str(path), "PATH": programs}
    output = tools.run(
        sys.executable, "-m", "pytest", "-q", folder, cwd=path.parent, env=environment
    )
    tools.assert_layer_is_silent(output.decode())
    return b" passed" in output


def test_a_new_project_builds_and_passes_its_tests(tmp_path):
    project = Project.at(tmp_path / "un dossier é" / "Fast-Things")
    main(["new", str(project.root)])
    settings = read_pyproject(project.root)
    (needed,) = settings["build-system"]["requires"]
    assert (
        needed == f"spvbuild @ {tools.ROOT.as_uri()}"
        and needed in settings["project"]["dependencies"]
    )
    wheel = project.hook("build_wheel", tmp_path / "dist", env={**os.environ, "PATH": ""})
    assert "fast_things/__spv__/kernels.saxpy.spv" in wheel_contents(wheel)
    assert passes_its_tests(project.root / "tests", wheel)


def test_a_new_plugin_passes_its_tests_and_changes_a_wheel(project, tmp_path):
    main(["new", str(tmp_path / "tidy-up"), "--plugin"])
    options = ["--no-deps", "--no-build-isolation", "--target", tmp_path / "site"]
    tools.run(sys.executable, "-m", "pip", "install", *options, tmp_path / "tidy-up")
    assert passes_its_tests(tmp_path / "tidy-up" / "tests", tmp_path / "site")

    body = "a[0] = (a[1] | i) - (a[1] & i); a[1] = uint(float(a[2]) / 8.0);"
    project.write({"demo/k.comp": shader(body)})
    without = {i.op for i in project.modules()["k.spv"].functions[0].instructions()}
    project.configure('plugins = ["tidy-up"]')
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    files = wheel_contents(project.hook("build_wheel", tmp_path / "dist", env=environment))
    used = {i.op for i in ir.read(files["demo/__spv__/k.spv"]).functions[0].instructions()}
    assert {ir.Op.FMul, ir.Op.BitwiseXor} <= used - without and ir.Op.FDiv in without - used


def test_a_new_front_end_passes_its_tests_and_builds_a_kernel(project, tmp_path):
    main(["new", str(root := tmp_path / "formulas"), "--front-end"])
    assert passes_its_tests(root / "tests", root, os.environ["PATH"])
    project.write({"p.py": (root / "formulas/__init__.py").read_text(), "demo/k.formula": "y = -x"})
    module = project.configure('plugins = ["p.py"]').modules()["k.spv"]
    assert ir.Op.FNegate in {each.op for each in module.functions[0].instructions()}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("2fast", "cannot name a package"),
        ('a"b', "cannot name a package"),
        ("json", "is taken"),
        ("class", "is taken"),
        ("project", "already exists"),
    ],
)
def test_a_bad_name_writes_nothing(project, tmp_path, name, message):
    before = set(tmp_path.rglob("*"))
    with pytest.raises(SystemExit, match=message):
        main(["new", str(tmp_path / name)])
    assert set(tmp_path.rglob("*")) == before


def requirement_after_installing(project, monkeypatch, direct_url):
    record = "spvbuild/a.py,sha256=x,1\nspvbuild/a.pyc,,\n../bin/spvbuild,sha256=x,1\n"
    files = {"spvbuild-1.dist-info/METADATA": "Name: spvbuild\nVersion: 1", "spvbuild/a.py": "a"}
    files["spvbuild-1.dist-info/RECORD"] = record
    if direct_url:
        files["spvbuild-1.dist-info/direct_url.json"] = json.dumps(direct_url)
    project.write({**files, "spvbuild.egg-info/PKG-INFO": "Name: spvbuild\nVersion: 0"})
    found = [
        metadata.Distribution.at(next(project.root.glob(f"*.{k}-info"))) for k in ("egg", "dist")
    ]
    monkeypatch.setattr(metadata, "distributions", lambda name: found)
    return origin.requirement(project.root)


def test_the_requirement_names_the_commit_that_was_installed(project, monkeypatch):
    url = {"url": "https://example.com/s.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    needed = "spvbuild @ git+https://example.com/s.git@abc"
    assert requirement_after_installing(project, monkeypatch, url) == (needed, {})


@pytest.mark.parametrize("url", [None, {"url": "file:///no/longer/there", "dir_info": {}}])
def test_with_no_origin_the_project_gets_a_wheel_of_what_is_installed(project, monkeypatch, url):
    needed, files = requirement_after_installing(project, monkeypatch, url)
    ((wheel, data),) = files.items()
    assert needed == f"spvbuild @ {wheel.as_uri()}"
    project.write({wheel: data})
    assert zipfile.ZipFile(wheel).namelist() == ["spvbuild/a.py", "spvbuild-1.dist-info/RECORD"]
