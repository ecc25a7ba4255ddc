"""The `f64` functions that we work out ourselves, where a plain formula loses its digits."""

import math

import numpy as np
import pytest

from tests.support.python_kernels import assert_same, evaluate

NEAREST_TO_A_QUARTER_TURN = math.ldexp(6381956970095103, 797)


@pytest.mark.parametrize("options", ["", "fastmath=True"])
def test_angles_of_every_size(tmp_path, options):
    rng = np.random.default_rng(0)
    sizes = np.ldexp(rng.uniform(1, 2, (4, 1044)), np.arange(-20, 1024)).ravel()
    # `fastmath` lets a device regroup the short reduction, which shows just beside a zero.
    counts = np.rint(2 ** rng.uniform(20 if options else 0, 50, 2000))
    edges = [NEAREST_TO_A_QUARTER_TURN, 2**20, np.nextafter(2**20, 0), np.finfo(float).max]
    a = np.concatenate([sizes, counts * (math.pi / 2), edges])
    a = np.concatenate([a, -a])
    expressions = ["np.sin(a)", "np.cos(a)", "np.tan(a)"]
    found = evaluate(tmp_path, expressions, [a], [a.dtype] * 3, options=options)
    for function, got in zip((np.sin, np.cos, np.tan), found, strict=True):
        assert_same(got, function(a), [a], function.__name__, 2e-15)


def test_gamma_beside_its_last_poles(tmp_path):
    a = np.array([-170.5, -171.000005, -170.999995, -173 - 2**-40, -1e-308 * 3, 171.6])
    (found,) = evaluate(tmp_path, ["math.gamma(a)"], [a], [a.dtype])
    assert_same(found, np.vectorize(math.gamma)(a), [a], "gamma", 1e-12)


def test_the_long_reduction_needs_no_check(kernel):
    k = kernel("a: Array[Vec2[f64]]", "a[i] = np.sin(a[i]) + math.cos(f64(1e22))")
    a = np.array([[1e300, 3.0]])
    expected = np.sin(a) + math.cos(1e22)
    assert not k[1].plan(a).checked
    k[1](a)
    np.testing.assert_allclose(a, expected, atol=1e-15)
