"""Kernels in scripts, tests and notebooks, which compile at their first call."""

from __future__ import annotations

import importlib
import sys

import numpy as np
import pytest

import spvbuild as spv
from spvbuild import Array, i32
from tests.support import tools
from tests.support.python_kernels import HEADER, kernel_text, module_from


def value_of(kernel):
    out = np.zeros(1, np.int32)
    kernel[1](out)
    return out[0]


def test_in_a_test_with_a_closure_and_an_assert():
    def adding(step, type):
        @spv.kernel
        def add(out: Array[type]) -> None:
            assert len(out) == 1
            out[0] += step

        return add

    assert [value_of(adding(step, i32)) for step in (2, 3)] == [2, 3]


def test_a_change_to_anything_that_it_reads_is_seen(tmp_path, monkeypatch):
    (tmp_path / "far.py").write_text("GAIN = 1\ndef helper(x):\n    return x * GAIN\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    before = "import far\nN, TABLE, LIST, OPTIONS = 1, np.zeros(2, i32), [0, 0], {'n': 0}\nclass Config:\n    n = 0\n"
    body = "out[0] = far.helper(N) + TABLE[i] + LIST[i] + OPTIONS['n'] + Config.n"
    module = module_from(before + kernel_text("out: Array[i32]", body), tmp_path)
    launch, out = module.k[1], np.zeros(1, np.int32)
    for change, expected in [
        ("pass", 1),
        ("N = 2", 2),
        ("far.GAIN = 3", 6),
        ("TABLE[0] = 10", 16),
        ("LIST[0] = 100", 116),
        ("OPTIONS['n'] = 1000", 1116),
        ("Config.n = 10000", 11116),
    ]:
        exec(change, vars(module))
        launch(out)
        assert out[0] == expected, change
    (tmp_path / "far.py").write_text("GAIN = 1\ndef helper(x):\n    return x + GAIN\n")
    importlib.reload(sys.modules["far"])
    del sys.modules["far"]
    assert value_of(module.k) == 11113


@pytest.mark.parametrize(
    ("before", "value", "change"),
    [
        ("T = np.ones(1, i32)\ndef h(t=T): return t[0]", "h()", "T[0] = 2"),
        ("def h(n=1): return n", "h()", "h.__defaults__ = (2,)"),
        (
            "from functools import partial\nT = [1]\ndef g(t): return t[0]\nh = partial(g, T)",
            "h()",
            "T[0] = 2",
        ),
        ("", "abs(-1)", "def abs(x): return 2"),
        ("", "clamp(1, 1, 1)", "def clamp(*x): return 2"),
        ("D = {'a': 0}", "len(D)", "D['b'] = 0"),
        ("R = np.ones(1, [('n', 'i4')])[0]", "R['n']", "R['n'] = 2"),
        ("from collections import deque\nQ = deque([1])", "Q[0]", "Q[0] = 2"),
        ("T = u8\ndef size():\n    x: T = 0\n    return x.itemsize", "size()", "T = u16"),
    ],
)
def test_each_kind_of_change(tmp_path, before, value, change):
    module = module_from(
        f"{before}\n" + kernel_text("out: Array[i32]", f"out[0] = {value}"), tmp_path
    )
    assert value_of(module.k) == 1
    (tmp_path / "change.py").write_text(change)
    exec(compile(change, tmp_path / "change.py", "exec"), vars(module))
    assert value_of(module.k) == 2


def test_the_passes_run_once_for_one_content(kernel, monkeypatch):
    from spvbuild.builder import compiling

    assert value_of(kernel("out: Array[i32]", "out[0] = 4711")) == 4711
    monkeypatch.setattr(compiling, "build_module", None)
    assert value_of(kernel("out: Array[i32]", "out[0] = 4711")) == 4711


def test_a_script_takes_its_projects_settings(kernel):
    assert (
        value_of(kernel("out: Array[i32]", "out[0] = out[5] + 1", settings='bounds = "zero"')) == 1
    )


def test_in_ipython():
    cells = [
        HEADER + "def helper(x):\n    return x + 1",
        kernel_text("out: Array[i32]", "out[i] = helper(i)"),
        "out = np.zeros(2, i32)\nk[2](out)\nprint(out)",
        "def helper(x):\n    return x * 7",
        "k[2](out)\nprint(out)",
        "try: k[3](out)\nexcept IndexError as error: print(str(error).split(' in ')[-1])",
    ]
    code = f"from IPython import InteractiveShell as S\nfor c in {cells!r}: S.instance().run_cell(c).raise_error()"
    assert tools.python(code).splitlines() == ["[1 2]", "[0 7]", "k:  out[i] = helper(i)"]


def test_without_its_source_it_says_where_to_put_it():
    names = {}
    exec(HEADER + kernel_text("", "pass"), names)
    with pytest.raises(
        spv.Error, match="the source of k cannot be read from <string>; put it in a file"
    ):
        names["k"][1]


def test_a_function_that_changed_after_its_import(tmp_path):
    module = module_from(kernel_text("", "pass"), tmp_path)
    with open(module.__file__, "w") as file:
        file.write(HEADER + kernel_text("", "i += 1"))
    with pytest.raises(spv.Error, match="has changed since k was imported"):
        module.k[1]
