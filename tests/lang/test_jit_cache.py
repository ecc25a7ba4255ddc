"""A kernel that was compiled before is found without the compiler, and is never stale."""

import sys

import numpy as np
import pytest

import spvbuild as spv
import spvbuild_plugins
from spvbuild.builder import live
from spvbuild.loader import jit_cache
from tests.lang.test_live import value_of
from tests.support import tools
from tests.support.changes import CHANGES, IMPORTS
from tests.support.python_kernels import HEADER, kernel_text

STRUCT = "from dataclasses import dataclass\n@dataclass\nclass S:\n"
WITH_DEFAULT = "import typing\nclass T(typing.NamedTuple):\n    a: int\n    s: S = S({})"
PLUGIN = """
from spvbuild.plugin import Pass, hookimpl
@hookimpl
def spvbuild_passes():
    return [Pass("says", lambda unit: unit.warn("FIRST"))]
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a script at one path, as a new process would, and counts the compiles."""
    build = live.build_function

    def run(before, value="1", body=None):
        text = HEADER + f"{before}\n" + kernel_text("out: Array[i32]", body or f"out[0] = {value}")
        (path := tmp_path / "script.py").write_text(text)
        module = type(sys)("a_script")
        module.__file__ = str(path)
        monkeypatch.setitem(sys.modules, "a_script", module)
        exec(compile(text, str(path), "exec"), vars(module))
        return module

    run.compiles = []
    monkeypatch.setattr(live, "build_function", lambda *a: run.compiles.append(1) or build(*a))
    return run


def test_a_second_process_imports_no_compiler(tmp_path):
    before = "def helper(x):\n    return x * GAIN\nGAIN = 21\n"
    after = """
import sys
k[1](out := np.zeros(1, i32))
slow = "pluggy", "spvbuild.builder", "spvbuild.ir", "spvbuild_plugins.python"
print(out[0], len(set(slow) & set(sys.modules)))"""
    text = HEADER + before + kernel_text("out: Array[i32]", "out[0] = helper(2)") + after
    (path := tmp_path / "script.py").write_text(text)
    code = f"import os, runpy; os.environ.pop('SPVBUILD_DEVICE', 0); runpy.run_path({str(path)!r})"
    assert [tools.python(code).split() for _ in range(2)] == [["42", "4"], ["42", "0"]]


@pytest.mark.parametrize("name", list(CHANGES)[::3])
def test_a_change_before_the_first_call_is_seen(name, run, monkeypatch):
    before, value, _, change = CHANGES[name]
    monkeypatch.setenv("A_CHANGE", "1")
    assert value_of(run(IMPORTS + before, value).k) == 1
    exec(change, vars(module := run(IMPORTS + before, value)))
    assert value_of(module.k) == 2


@pytest.mark.parametrize(
    ("before", "value", "one", "two"),
    [
        ("X = {}", "1 + (X > 1.0)", "1.0", "1.0000000000000002"),
        ("P = {}", "len(P)", "'/'", "'/a'"),
        ("def h(): return {}", "h()", "1", "2"),
        ("def h(n={}): return n", "h()", "1", "2"),
        ("def h():\n    x: {} = 0\n    return x.itemsize", "h()", "u8", "u16"),
        ("h = (lambda n: [n])({})", "h[0]", "1", "2"),
        ("class C:\n    n = property(lambda self: {})\nc = C()", "c.n", "1", "2"),
        (STRUCT + "    n: i32 = {}", "S().n", "1", "2"),
        ("T = {}\n" + STRUCT + "    n: 'T' = 0", "S().n.itemsize", "u8", "u16"),
        (STRUCT + "    def get(self): return {}", "S().get()", "1", "2"),
        ("T = dict(a={})\n" + STRUCT + "    n: 'T[\"a\"]' = 0", "S().n.itemsize", "u8", "u16"),
        ("import enum\nE = enum.IntEnum('E', {})", "len(E)", "'A'", "'A B'"),
        ("import enum\nE = enum.IntEnum('E', dict(A={}))", "E['A']", "1", "2"),
        (STRUCT + "    n: int\n" + WITH_DEFAULT, "T(out[0]).s.n", "1", "2"),
        ("ID = spv.{}", "min(ID.x, 1) + 1", "global_id", "grid_size"),
    ],
)
def test_each_value_has_its_entry(before, value, one, two, run):
    found = [value_of(run(before.format(each), value).k) for each in (one, two, one, two)]
    assert (found, len(run.compiles)) == ([1, 2, 1, 2], 2)


def test_another_library_under_the_same_name_is_seen(run):
    assert value_of(run("import math as M", "i32(M.tau)").k) == 6
    with pytest.raises(spv.Error, match="numpy has no 'tau'"):
        run("import numpy as M", "i32(M.tau)").k[1]


def test_the_closure_of_one_of_our_own_kernels_counts(run):
    before = """__name__ = "spvbuild.made_up"
def made(f):
    @spv.kernel
    def inner(out: Array[i32]):
        out[0] = f(out[0] + 3, 2)
    return inner"""
    made = run(before).made
    assert [value_of(made(f)) for f in (np.add, np.subtract, np.add)] == [5, 1, 5]
    assert len(run.compiles) == 2


def test_a_method_has_an_entry_for_each_class(run):
    before = f"""{STRUCT}    n: i32
    def get(self): return self.n
    @spv.kernel
    def write(self, out: Array[i32]): out[0] = self.get()
class T(S):
    def get(self): return 2"""
    for module in (run(before), run(before)):
        assert [value_of(each(1).write) for each in (module.S, module.T)] == [1, 2]
    assert len(run.compiles) == 2


def test_a_kernel_from_the_cache_is_still_guarded(run):
    module = run("N = 1", "N")
    assert value_of(run("N = 1", "N").k) == value_of(module.k) == 1
    module.N = 2
    assert (value_of(module.k), len(run.compiles)) == (2, 2)


def test_new_settings_are_seen(run, tmp_path):
    for _ in range(2):
        with pytest.raises(IndexError, match=r"out\[0\] = out\[5\] \+ 1"):
            run("", "out[5] + 1").k[1](np.zeros(1, np.int32))
    (tmp_path / "pyproject.toml").write_text('[tool.spvbuild]\nbounds = "zero"')
    assert (value_of(run("", "out[5] + 1").k), len(run.compiles)) == (1, 2)


def test_an_edited_plugin_is_seen_and_its_warning_is_kept(run, tmp_path, capfd):
    for word in ("FIRST", "FIRST", "LATER"):
        (tmp_path / "says.py").write_text(PLUGIN.replace("FIRST", word))
        assert value_of(run("__spvbuild_plugins__ = ['says.py']").k) == 1
        assert f"warning: {word}" in capfd.readouterr().err
    assert len(run.compiles) == 2


def test_a_change_to_the_compiler_is_seen(run, tmp_path, monkeypatch):
    (folder := tmp_path / "plugins").mkdir()
    monkeypatch.setattr(spvbuild_plugins, "__path__", [*spvbuild_plugins.__path__, str(folder)])
    monkeypatch.setattr(jit_cache, "installation_key", jit_cache.installation_key.__wrapped__)
    for text in ("", None, "# Edited."):
        if text is not None:
            (folder / "a_pass.py").write_text(text)
        assert value_of(run("").k) == 1
    assert len(run.compiles) == 2
