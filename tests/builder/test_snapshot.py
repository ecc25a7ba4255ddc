"""A source that is saved while it is being built."""

import pytest

import spvbuild as spv
from spvbuild.builder import build
from tests.support import tools
from tests.support.projects import constants_in, filling, python_kernel

SETUP = """
import setuptools
setuptools.setup(package_data={"demo": ["*.comp"]})
"""
SAVE = """
import pathlib, sys
if "bdist_wheel" in sys.argv:
    for path in pathlib.Path("demo").glob("*.*"):
        path.write_text(path.read_text().replace("111", "222"))
"""
RUN = """
import sys, numpy as np, spvbuild as spv
sys.path.insert(0, sys.argv[1])
import demo.m
for kernel in (demo.m.k, spv.load("demo", "s")):
    try:
        kernel[1](a := np.zeros(1, np.uint32))
        print(a[0])
    except spv.Error as error:
        print("refused" if "has changed since" in str(error) else error)
"""


def test_the_cache_never_keeps_a_module_under_another_texts_key(project, monkeypatch):
    project.write({"demo/k.comp": filling(111)})
    tasks_for = build.tasks_for

    def then_save(*arguments):
        tasks = tasks_for(*arguments)
        project.write({"demo/k.comp": filling(222)})
        return tasks

    with monkeypatch.context() as patch, pytest.raises(spv.Error, match=r"demo/k\.comp changed"):
        patch.setattr(build, "tasks_for", then_save)
        project.build()
    assert 111 in constants_in(project.write({"demo/k.comp": filling(111)}).modules()["k.spv"])


@pytest.mark.parametrize(
    ("script", "outcome"),
    [(SAVE + SETUP, "222"), (SETUP + SAVE, "refused")],
    ids=["before it is copied", "after"],
)
def test_a_wheel_never_runs_another_text_than_it_ships(project, tmp_path, script, outcome):
    project.write(
        {"demo/s.comp": filling(111), "demo/m.py": python_kernel(111), "setup.py": script}
    )
    wheel = project.hook("build_wheel", tmp_path / "dist")
    assert tools.python(RUN, wheel, cwd=tmp_path).split() == [outcome] * 2
