"""The examples in the reference pages. The README's is in packaging/test_installed.py."""

import shutil

import pytest

import spvbuild as spv
from spvbuild.cli import main
from tests.support import tools
from tests.support.pages import example, examples
from tests.support.projects import filling
from tests.support.python_kernels import kernel_text, module_from


@pytest.mark.parametrize(
    "page",
    [
        "adjoints.md",
        "array-expressions.md",
        "bounds.md",
        "cooperation.md",
        "everyday-python.md",
        "language.md",
        "linear-algebra.md",
        "numbers.md",
        "performance.md",
        "porting.md",
        "random.md",
        "structs.md",
    ],
)
def test_each_example_on_the_page_runs_as_a_module(page, tmp_path):
    modules = {f"example{n}": text for n, text in enumerate(examples(page, "python"))}
    for name, text in modules.items():
        (tmp_path / f"{name}.py").write_text(text)
    assert tools.python(f"import {', '.join(modules)}", cwd=tmp_path) == ""


def test_the_debugging_page_prints_what_it_shows(tmp_path):
    (tmp_path / "page.py").write_text(example("debugging.md", "python"))
    assert tools.python("import page", cwd=tmp_path) == example("debugging.md", "text").strip()


@pytest.mark.parametrize("page", ["views.md", "interop.md", "devices.md"])
def test_the_examples_on_arrays_and_devices_run(page, tmp_path):
    (tmp_path / "page.py").write_text(code := "".join(examples(page, "python")))
    assert "assert" in code and tools.python("import page", cwd=tmp_path) == ""


def test_the_error_on_the_language_page_is_shown_so(tmp_path):
    kernel = kernel_text("counts: Array[i32], total: int", "counts[i] = total / 2")
    with pytest.raises(spv.Error) as raised:
        module_from("#\n" * 3 + kernel, tmp_path).k[1]
    assert f"kernels{str(raised.value)[1:]}\n" == example("language.md", "text")


@pytest.mark.parametrize("page", ["launching.md", "images.md"])
def test_every_example_on_the_page_runs(page, tmp_path):
    demo = shutil.copytree(tools.ROOT / "examples/glsl", tmp_path / "demo")
    for source in examples(page, "glsl"):
        (demo / source.split()[1]).write_text(source)  # Its first line is a comment with its path.
    code = "".join(examples(page, "python"))
    (demo / "page.py").write_text(code)
    assert "assert" in code and tools.python("import page", cwd=demo) == ""


def test_the_first_launch_on_its_page_gives_the_sum(tmp_path):
    demo = shutil.copytree(tools.ROOT / "examples/glsl", tmp_path / "demo")
    assert tools.python(example("launching.md", "python") + "print(y[0])", cwd=demo) == "2.0"


def test_the_race_on_the_simulators_page_is_reported_as_shown(tmp_path):
    (tmp_path / "example.py").write_text(example("simulator.md", "python"))
    code = "import spvbuild\ntry: import example\nexcept spvbuild.Error as error: print(error)"
    assert tools.python(code, cwd=tmp_path) == example("simulator.md", "text").strip()


def test_the_settings_on_the_building_page_are_accepted(project):
    project.configure(example("building.md", "toml", "## Settings").removeprefix("[tool.spvbuild]"))
    project.write({"demo/shaders/matmul.comp": filling("TILE")})
    assert sorted(project.modules()) == ["shaders/matmul.spv", "shaders/matmul@half.spv"]


def test_explain_prints_what_the_bounds_page_shows(capfd):
    main(["explain", str(tools.ROOT / "examples/glsl")])
    assert example("bounds.md", "text") in capfd.readouterr().out
