"""Compiling a kernel changes nothing that the rest of the process can see."""

import sys
import warnings

import numpy as np
import pytest

from tests.support.python_kernels import kernel_text, module_from


def test_the_compiler_leaves_the_recursion_limit_alone(tmp_path, monkeypatch):
    def forbidden(*args, **kwargs):
        raise AssertionError("this affects the whole process")

    module = module_from(kernel_text("a: Array[i32]", "a[i] = i" + " + i" * 1400), tmp_path)
    monkeypatch.setattr(sys, "setrecursionlimit", forbidden)
    found = np.zeros(4, np.int32)
    module.k[4](found)
    assert found.tolist() == [1401 * i for i in range(4)]


@pytest.mark.parametrize("chain", ["elif", "literals"])
def test_chains_far_deeper_than_the_recursion_limit(chain, tmp_path):
    word = "elif" if chain == "elif" else "if"
    body = "x = 0\nif i < 0: pass\n" + "".join(
        f"{word} i == {n}: x = {2 * n}\n" for n in range(220)
    )
    found = np.zeros(220, np.int32)
    module_from(kernel_text("a: Array[i32]", body + "a[i] = x"), tmp_path).k[220](found)
    assert found.tolist() == list(range(0, 440, 2))


def test_pythons_warnings_about_the_source_are_not_repeated(tmp_path):
    before = 'PATTERN = "\\d"\ndef other(x):\n    return x is 1\n'
    body = '"""\\sum"""\na[i] = ord(r"\\d"[0]) + len("\\d")'
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        module = module_from(before + kernel_text("a: Array[i32]", body), tmp_path)
    found = np.zeros(1, np.int32)
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        module.k[1](found)
    assert (found[0], seen) == (ord("\\") + 2, [])
