"""The tutorial's scripts print what it shows, and its package passes its test and builds."""

import os
import re
import subprocess
import sys

import pytest

from spvbuild.cli import main
from tests.support import tools
from tests.support.pages import text_of
from tests.support.projects import Project, wheel_contents

TEXT = text_of("tutorial.md")
FILE = r"```python\n(# (\S+)\n.*?)```"


def save_files(folder):
    for code, name in re.findall(FILE, TEXT, re.S):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(code)


@pytest.mark.parametrize(
    "name", ["first.py", "too_many.py", "steps.py", "in_place.py", "distances.py", "layout.py"]
)
def test_a_script_prints_what_the_tutorial_shows(name, tmp_path):
    save_files(tmp_path)
    section = TEXT.split(f"```python\n# {name}\n")[1].split("```python")[0]
    variables = dict(re.findall(r"(SPVBUILD_\w+)=(\w+)", section))
    done = subprocess.run(
        [sys.executable, name],
        cwd=tmp_path,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    shown = re.findall(r"```text\n(.*?)\n```", section, re.S)
    printed = done.stderr if name in ("too_many.py", "in_place.py") else done.stdout
    assert shown and [block for block in shown if block not in printed] == [], done


def test_the_package_passes_its_test_from_a_wheel(tmp_path):
    project = Project(tmp_path / "empty")
    project.root = tmp_path / "heat"
    main(["new", str(project.root)])
    save_files(tmp_path)
    wheel = project.hook("build_wheel", tmp_path / "dist")
    assert f"dist/{wheel.name}" in TEXT
    assert re.search(r"`(heat/__spv__/\S+)`", TEXT)[1] in wheel_contents(wheel)
    code = "import sys; sys.path[0] = sys.argv[1]; exec(sys.argv[2]); test_heat_spreads()"
    assert tools.python(code, wheel, (project.root / "tests/test_rod.py").read_text()) == ""
