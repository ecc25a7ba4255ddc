"""Long chains of asserts, returns and branches mean what they do in Python."""

import numpy as np
import pytest

import spvbuild as spv
from tests.support.deep_programs import DeepProgram
from tests.support.python_kernels import kernel_text, module_from

N, SIZE = 90, 128


def repeated(text, count=N):
    return "".join(text.replace("#", str(n)) for n in range(count))


CHAINS = {
    "elif": "if x < 0: pass\n" + repeated("    elif x == #: out[x] = # + 1\n"),
    "and": "if " + repeated("mark(out, x) != # and ") + "x < 99: out[x] += 7",
    "return": repeated("if x == #: return\n    out[x] += 1\n    "),
}


@pytest.mark.parametrize("name", CHAINS)
def test_a_long_chain(name, tmp_path):
    text = f"def mark(out, x):\n    out[x] += 1\n    return x\ndef f(out, x):\n    {CHAINS[name]}\n"
    module = module_from(text + kernel_text("out: Array[i32]", "f(out, i)"), tmp_path)
    found, expected = np.zeros((2, SIZE), np.int32)
    for x in range(SIZE):
        module.f(expected, x)
    module.k[SIZE](found)
    assert found.tolist() == expected.tolist()


@pytest.mark.parametrize("has_barrier", [False, True])
def test_the_first_of_many_asserts_to_fail_is_reported(has_barrier, kernel):
    """They share one report. Without a barrier, the invocation stops there."""
    lines = "v = a[i]\n" + repeated("assert v > #, f'{v} is not above #'\n", 45)
    lines += "for turn in range(2):\n    out[i] += 1\n"
    lines += repeated("    assert v + 50 > # + 95 * turn\n", 45) + "out[i] += 1\n"
    k = kernel("a: Array[i32], out: Array[i32]", lines + "barrier()" * has_barrier, "workgroup=8")
    a, out = np.full(8, 100, np.int32), spv.zeros(8, np.int32)
    assert not k[8].plan(a, out).checked
    k[8](a, out)
    assert out.numpy().tolist() == [3] * 8
    for value, message, line, done in [
        (30, "30 is not above 30", 36, 0),
        (88, r"v \+ 50 > 43 \+ 95 \* turn is false", 96, 2),
    ]:
        a[5], out = value, spv.zeros(8, np.int32)
        with pytest.raises(AssertionError, match=rf"{message}, in invocation \(5, 0, 0\)") as error:
            k[8](a, out)
            spv.synchronize()
        assert error.value.line == line
        assert out.numpy().tolist() == [3] * 5 + [3 if has_barrier else done] + [3] * 2


def test_random_deep_programs(slow_seed, tmp_path):
    program = DeepProgram(slow_seed)
    text = program.python + kernel_text("rows: Array2D[i32]", "work(i, rows[i])")
    found = program.rows()
    module_from(text, tmp_path).k[len(found)](found)
    assert (found == program.expected()).all()
