"""Zeros that a driver can see, at once or after unrolling, keep IEEE 754's results."""

import numpy as np
import pytest

import spvbuild as spv
from tests.support.python_kernels import kernel_text, module_from

BODIES = [
    "r = a[0] + 0.0",
    "r = 0 - a[1]",
    "r = 1 / (a[0] + 0)",
    "r = (Vec2(a[0], a[1]) + 0)[0]",
    "r = spv.fma(a[2], 0.0, a[3])",
    "r = spv.fma(a[0], a[3], 0.0)",
    "r = T(0)\nfor j in range(1):\n    r += a[j]",
    "r = T(0)\nfor j in range(3):\n    r += a[2 + j] * T(j)",
    "r = T(0)\nfor j in range(3):\n    r += a[2 + j] * WEIGHTS[j]",
    "r = T(0)\nfor j in range(3):\n    r += a[2 + j] * (a[j + 2] if j else 0)",
    "r, w = T(1), T(-1)\nfor j in range(3):\n    r += a[1 + j] * w\n    w += 1",
    "r = a[2:5] @ TAPS",
]


@pytest.mark.parametrize("type", ["f16", "f32", "f64"])
def test_nan_and_the_sign_of_zero_are_kept(tmp_path, type):
    before = f"T, WEIGHTS = {type}, (0.0, 1.0, 2.0)\nTAPS = np.array(WEIGHTS, T)\n"
    code = "\n".join(f"{body}\nout[{at}] = r" for at, body in enumerate(BODIES))
    module = module_from(before + kernel_text("a: Array[T], out: Array[T]", code), tmp_path)
    a = np.array([-0.0, 0.0, np.inf, 1, 1], getattr(spv, type))
    found, expected = np.ones((2, len(BODIES)), a.dtype)
    module.k[1](a, found)
    with np.errstate(all="ignore"):
        exec(code, {**vars(module), "a": a, "out": expected})
    assert str(found.tolist()) == str(expected.tolist())  # As text, so that the signs count.
