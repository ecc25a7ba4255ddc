"""The examples in the docs. Those in plugins.md and the README run beside the tests of their kind."""

import re
import shutil

import pytest

import spvbuild as spv
from spvbuild.cli import main
from tests.support import tools
from tests.support.projects import filling
from tests.support.python_kernels import kernel_text, module_from


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (tools.ROOT / "docs" / page).read_text(), re.S)[1]


def test_the_examples_on_the_language_page_run(tmp_path):
    for text in re.findall(
        r"```python\n(.*?)```", (tools.ROOT / "docs/language.md").read_text(), re.S
    ):
        (tmp_path / "page.py").write_text(text)
        assert tools.python("import page", cwd=tmp_path) == ""


def test_the_error_on_the_language_page_is_shown_so(tmp_path):
    kernel = kernel_text("counts: Array[i32], total: int", "counts[i] = total / 2")
    with pytest.raises(spv.Error) as raised:
        module_from("#\n" * 3 + kernel, tmp_path).k[1]
    assert f"kernels{str(raised.value)[1:]}\n" == example("language.md", "text")


def test_the_launching_page_runs(tmp_path):
    demo = shutil.copytree(tools.ROOT / "examples/glsl", tmp_path / "demo")
    assert tools.python(example("launching.md", "python") + "print(y[0])", cwd=demo) == "2.0"


def test_the_settings_on_the_building_page_are_accepted(project):
    project.configure(example("building.md", "toml").removeprefix("[tool.spvbuild]"))
    project.write({"demo/shaders/matmul.comp": filling("TILE")})
    assert sorted(project.modules()) == ["shaders/matmul.spv", "shaders/matmul@half.spv"]


def test_explain_prints_what_the_bounds_page_shows(capfd):
    main(["explain", str(tools.ROOT / "examples/glsl")])
    assert example("bounds.md", "text") in capfd.readouterr().out
