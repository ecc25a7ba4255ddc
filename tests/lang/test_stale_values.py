"""A kernel follows what it read from the Python around it, in a script and in a wheel."""

import warnings

import pytest

import spvbuild as spv
from spvbuild.builder import live
from tests.lang.test_live import value_of
from tests.support.changes import CHANGES, IMPORTS
from tests.support.python_kernels import kernel_text, module_from


def giving(value, before, folder):
    text = f"{IMPORTS}{before}\n" + kernel_text("out: Array[i32]", f"out[0] = {value}")
    return module_from(text, folder)


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_followed_and_no_other_compiles(name, tmp_path, monkeypatch):
    before, value, harmless, change = CHANGES[name]
    monkeypatch.setenv("A_CHANGE", "1")
    module = giving(value, before, tmp_path)
    assert value_of(module.k) == 1
    exec(harmless, vars(module))
    with monkeypatch.context() as patch:
        patch.setattr(live, "build_function", None)
        assert value_of(module.k) == 1
    exec(change, vars(module))
    assert value_of(module.k) == 2


def test_a_global_that_keeps_changing_is_named_once(tmp_path):
    module = giving("X.step % 2", "X = types.SimpleNamespace()", tmp_path)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for module.X.step in range(8):
            assert value_of(module.k) == module.X.step % 2
            assert len(caught) == (module.X.step >= 3)
    assert "the kernel k has been compiled again 3 times because X.step" in str(caught[0].message)


def test_a_helper_that_is_swapped_is_named_but_not_one_that_is_edited(tmp_path):
    module = giving("h()", "def h(): return 1\ndef g(): return 2\nH = (h, g)", tmp_path)
    for _ in range(4):  # A warning is an error here.
        module.h.__code__ = module.h.__code__.replace()
        assert value_of(module.k) == 1
    with pytest.warns(RuntimeWarning, match="because h keeps changing"):
        for at in (1, 0, 1):
            module.h = module.H[at]
            assert value_of(module.k) == at + 1


@pytest.mark.parametrize(
    "value", ["A[0]", "A[i]", "1 if A else 0", "X.first", "L[0][0]", "A[:1][0]", "A + 1", "sum(A)"]
)
def test_a_device_array_is_no_constant(value, tmp_path):
    before = """A = spv.zeros(1, i32)
class C:
    first = property(lambda self: int(A[0]))
X, L = C(), [A]"""
    with pytest.raises(spv.Error, match="pass it as an argument"):
        giving(value, before, tmp_path).k[1]


def test_the_shape_of_a_device_array_is_a_constant(tmp_path):
    module = giving("len(A) + A.shape[0]", "A = spv.zeros(1)", tmp_path)
    assert value_of(module.k) == 2
    module.A = spv.zeros(3)
    assert value_of(module.k) == 6
