"""The examples in the docs. Those in plugins.md and the README run beside the tests of their kind."""

import re
import shutil

from spvbuild.cli import main
from tests.support import tools
from tests.support.projects import filling


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (tools.ROOT / "docs" / page).read_text(), re.S)[1]


def test_the_demo_and_the_launching_page_run(tmp_path):
    demo = shutil.copytree(tools.ROOT / "examples/demo", tmp_path / "demo")
    assert "agree with NumPy" in tools.python("import demo.__main__", cwd=demo)
    assert tools.python(example("launching.md", "python") + "print(y[0])", cwd=demo) == "2.0"


def test_the_settings_on_the_building_page_are_accepted(project):
    project.configure(example("building.md", "toml").removeprefix("[tool.spvbuild]"))
    project.write({"demo/shaders/matmul.comp": filling("TILE")})
    assert sorted(project.modules()) == ["shaders/matmul.spv", "shaders/matmul@half.spv"]


def test_explain_prints_what_the_bounds_page_shows(capfd):
    main(["explain", str(tools.ROOT / "examples/demo")])
    assert example("bounds.md", "text") in capfd.readouterr().out
