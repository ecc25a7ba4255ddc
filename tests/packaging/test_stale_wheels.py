"""An installed kernel compiles again when, and only when, something that it read has changed."""

import compileall
import os

import pytest

from tests.lang.test_wheels import installed, setting
from tests.support import tools
from tests.support.changes import CHANGES, IMPORTS
from tests.support.python_kernels import HEADER

RUN = """
import importlib, sys, numpy as np, spvbuild as spv
def run(kernel):
    try:
        kernel[1](out := np.zeros(1, np.int32))
    except spv.Error as error:
        return error
    return out[0]
"""
EACH_CHANGE = """
from tests.support.changes import CHANGES
for name, (_, _, harmless, change) in CHANGES.items():
    module = importlib.import_module(f"demo.{name}")
    sys.frozen = True  # It refuses to compile, and names the value.
    found = [run(module.k), exec(harmless, vars(module)) or run(module.k)]
    exec(change, vars(module))
    unused = spv.kernel(module.k.__wrapped__)
    found += ["is not what it was" in str(run(kernel)) for kernel in (module.k, unused)]
    if found != [1, 1, True, True]:
        print(name, found)
"""


def with_path(*folders):
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, folders)),
        "PYTHONDONTWRITEBYTECODE": "1",
    }


def every_change(project):
    return project.write(
        {
            f"demo/{name}.py": setting(value, f"{IMPORTS}{before}\n")
            for name, (before, value, _, _) in CHANGES.items()
        }
    )


def test_each_change_is_noticed_before_and_after_the_first_call(project, tmp_path):
    site = installed(every_change(project), tmp_path)
    assert tools.python(RUN + EACH_CHANGE, env=with_path(site, tools.ROOT)) == ""


COMPREHENSIONS = f"""{HEADER}
def make(T):
    def k(out: Array[T]):
        out[0] = 7
    return k
def quoted(out: "Array[T]"):
    out[0] = 7
def inside(U, V):
    def k(out: "Array[U]", unused: "T" = 0):
        out[0] = 7
    return [spv.kernel(k) for T in (f32, V)]
class Holder:
    Unused = f32
    kernels = [spv.kernel(make(T)) for T in (i32,)]
KERNELS = [spv.kernel(make(T), workgroup=n) for T in (i32,) for n in (1, 2)]
KERNELS += {{T: spv.kernel(quoted) for T in (i32,)}}.values()
KERNELS += [[spv.kernel(make(T), fastmath=True) for _ in (f16,)] for T in (i32,)][0]
KERNELS += [*inside(i32, u32), *Holder.kernels, *(spv.kernel(make(T), workgroup=4) for T in (i32,))]
"""
USE_COMPREHENSIONS = """
sys.frozen = True
print(*{str(run(k)) for k in importlib.import_module("demo.made").KERNELS})
"""


def test_kernels_that_are_made_in_comprehensions(project, tmp_path):
    """`matrix.py` runs them on another version of Python."""
    site = installed(project.write({"demo/made.py": COMPREHENSIONS}), tmp_path)
    assert tools.python(RUN + USE_COMPREHENSIONS, env=with_path(site)) == "7"


DEPENDENCY = """\
import spvbuild as spv
SCALE = 1
class Shape:
    @property
    def size(self):
        return 10
SHAPE = Shape()
def inner(
    x: spv.i32,
):
    return x + abs(-1) + 100
def helper():
    total = inner(100) + SCALE + SHAPE.size
    return total
"""


@pytest.fixture
def dependent(project, tmp_path, monkeypatch):
    """The helper is in `ns.dep`, which shares its namespace with the project's `ns.own`."""
    (file := tmp_path / "deps/ns/dep.py").parent.mkdir(parents=True)
    file.write_text(DEPENDENCY)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "deps"))
    project.configure('[tool.setuptools]\npackages = ["ns.own"]')
    project.write({"ns/own/__init__.py": setting("dep.helper()", "from ns import dep\n")})
    return installed(project, tmp_path), file


def test_a_helper_in_a_dependency(dependent):
    site, file = dependent
    code = RUN + "import ns.own; print(run(ns.own.k), 'spvbuild.builder' in sys.modules)"

    def printed(text, has_source=True):
        file.write_text(text)
        if not has_source:
            compileall.compile_file(file, legacy=True, force=True, quiet=1)
            file.unlink()
        return tools.python(code, env=with_path(site, file.parents[1]))

    moved = f"# A new version\n\n{DEPENDENCY}\ndef another(): pass\n"
    assert printed(moved) == printed(moved, has_source=False) == "212 False"
    assert printed(DEPENDENCY.replace("x + abs", "x - abs")) == "210 True"
    assert printed(DEPENDENCY.replace("return 10", "return 20")) == "222 True"
    assert printed(DEPENDENCY.replace("x + abs", "x - abs"), has_source=False).startswith(
        "inner is not what it was when ns.own.k was built, and the kernel cannot be compiled again"
    )


def test_it_is_compiled_again_with_its_projects_settings(project, tmp_path):
    project.configure('bounds = "zero"')
    site = installed(project.write({"demo/k.py": setting("out[5] + N", "N = 1\n")}), tmp_path)
    code = RUN + "import demo.k as m; m.N = 2; print(run(m.k))"
    assert tools.python(code, env=with_path(site)) == "2"
