"""Handing wheels to others, and keeping our name away from PyPI."""

import re
import shlex
import shutil
import sys

from spvbuild.builder.settings import read_pyproject
from spvbuild.cli import main
from tests.packaging.test_installed import new_environment
from tests.support import tools
from tests.support.pages import example, examples
from tests.support.projects import Project, filling

USE = """
import sys, numpy as np, spvbuild as spv
assert sys.prefix in spv.__file__
for package in ("one", "two"):
    spv.load(package, "s")[1](a := np.zeros(1, np.uint32))
    print(a[0])
"""


def test_two_authors_wheels_install_together_by_the_documented_recipe(tmp_path):
    heading = "## Sharing your wheels"
    dependencies = example("installing.md", "toml", heading)
    build, install = (shlex.split(each) for each in examples("installing.md", "sh", heading))
    ours = tmp_path / "authors" / "spvbuild"
    for name in ("spvbuild", "plugins", "templates"):
        shutil.copytree(tools.ROOT / name, ours / name, ignore=shutil.ignore_patterns("*.pyc"))
    shutil.copy(tools.ROOT / "pyproject.toml", ours)
    (ours / "README.md").touch()
    for value, name in enumerate(("one", "two"), 1):
        main(["new", str(root := ours.with_name(name))])
        (root / name / "kernels.py").unlink()
        text = re.sub(r"dependencies = .*\n", dependencies, (root / "pyproject.toml").read_text())
        files = {
            "pyproject.toml": text,
            f"{name}/__init__.py": "",
            f"{name}/s.comp": filling(value),
        }
        Project.at(root).write(files)
    places = {"/path/to/spvbuild": [ours], "./my-project": ["authors/one", "authors/two"]}
    build = [each for word in build for each in places.get(word, [word])]
    tools.run(sys.executable, "-m", *build, "--no-build-isolation", cwd=tmp_path)
    shutil.rmtree(ours.parent)

    python = new_environment(tmp_path / "environment")
    wheels = sorted(tmp_path.glob(install.pop()))
    tools.run(sys.executable, "-m", "uv", *install, "--python", python, *wheels)
    assert tools.python(USE, executable=python, cwd=tmp_path).split() == ["1", "2"]


def test_the_template_has_uv_watch_its_package(tmp_path):
    main(["new", str(root := tmp_path / "Fast-Things")])
    keys = read_pyproject(root)["tool"]["uv"]["cache-keys"]
    watched = {file for key in keys for file in root.glob(key["file"])}
    assert {root / "pyproject.toml", root / "fast_things/kernels.py"} <= watched


def test_no_command_or_project_of_ours_asks_an_index_for_spvbuild():
    by_name = re.compile(
        r"""(pip install|uv add|uvx)( -\S+)* ['"]?spvbuild(?![\w/-]| @)|^requires = .*"spvbuild["<>=]""",
        re.MULTILINE,
    )
    folders = [tools.ROOT / name for name in ("docs", "examples", "spvbuild", "plugins", "tools")]
    files = [
        f for folder in folders for f in folder.rglob("*") if f.suffix in (".md", ".py", ".toml")
    ]
    files.append(tools.ROOT / "README.md")
    assert [file for file in files if by_name.search(file.read_text("utf-8"))] == []
