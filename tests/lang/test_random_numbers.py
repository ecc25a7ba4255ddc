"""`spv.Random`: published answers, the same bits as on the host, and distributions."""

import math
from statistics import NormalDist

import numpy as np
import pytest

import spvbuild as spv
from spvbuild import ir
from spvbuild.lang.random import philox
from tests.support.python_kernels import dtype_of, kernel_text, module_from

# The three "philox4x32 10" lines of tests/kat_vectors in D. E. Shaw Research's Random123.
# Each has the counter, the key and the result.
KNOWN = [
    "00000000 00000000 00000000 00000000 00000000 00000000 6627e8d5 e169c58d bc57ac4c 9b00dbd8",
    "ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff 408f276d 41c83b0e a20bc7c6 6d5451fd",
    "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1",
]
WORDS = np.array([[int(word, 16) for word in line.split()] for line in KNOWN], np.uint32)


def test_the_published_answers(kernel):
    body = "a[i, 6:] = philox((a[i, 0], a[i, 1], a[i, 2], a[i, 3]), (a[i, 4], a[i, 5]))"
    found = WORDS * np.uint32(np.arange(10) < 6)
    kernel("a: Array2D[u32]", body, before="from spvbuild.lang.random import philox\n")[3](found)
    assert found.tolist() == WORDS.tolist()
    assert [list(philox(row[:4], row[4:6])) for row in WORDS] == WORDS[:, 6:].tolist()


def test_the_seed_is_the_key_and_the_stream_is_half_of_the_counter():
    rng = spv.Random(0, 0)
    assert [rng.integers(2**32) for _ in range(4)] == WORDS[0, 6:].tolist()
    rng = spv.Random(2 << 32 | 1, -2)
    blocks = [philox(np.uint32([n, 0, 2**32 - 2, 2**32 - 1]), np.uint32([1, 2])) for n in range(3)]
    assert [rng.integers(2**32) for _ in range(12)] == np.ravel(blocks).tolist()


FLOATS = """
def step(rng, x):
    return rng.uniform(-0.1, x) if x < 0.5 else x

def draw(n, i, out):
    rng = spv.Random(n, i - 2)
    out[:2] = rng.uniform(Vec2[f32](0, 1), i32(i) + 3)
    for at in range(2, 5):
        out[at] = step(rng, rng.random())
"""
INTEGERS = """
def draw(n, i, out):
    rng = spv.Random(-n, i)
    out[0], out[1] = rng.integers(-n, 7), rng.integers({})
"""


@pytest.mark.parametrize(
    ("helper", "type", "numbers"),
    [
        (FLOATS, "f32", [-7]),
        (INTEGERS.format("-(2**31), 2**31"), "i32", [1, 2**30 + 12345]),
        (INTEGERS.format("u8(3), u8(200)"), "i64", [5, 3 << 40]),
    ],
    ids=["f32", "i32", "i64"],
)
def test_a_kernel_draws_what_the_host_does(tmp_path, helper, type, numbers):
    text = helper + kernel_text(f"n: int, out: Array2D[{type}]", "draw(n, i, out[i])")
    module, (found, expected) = module_from(text, tmp_path), np.zeros((2, 20, 5), dtype_of(type))
    for n in numbers:
        module.k[20](n, found)
        for i in range(20):
            module.draw(n, i, expected[i])
        assert found.tolist() == expected.tolist()
    wide = {ir.Capability.Int64, ir.Capability.Float64}
    assert type == "i64" or wide.isdisjoint(ir.read(module.k.spirv).capabilities)


def test_doubles_have_53_bits(kernel):
    body = "rng = Random(1, i)\na[i] = (rng.random(dtype=f64), rng.uniform(f64(2), 3))"
    kernel("a: Array[Vec2[f64]]", body)[50](a := np.zeros((50, 2)))
    hosts = [spv.Random(1, i) for i in range(50)]
    assert a.tolist() == [[r.random(dtype=np.float64), r.uniform(np.float64(2), 3)] for r in hosts]
    assert np.bitwise_or.reduce((a[:, 0] * 2**53).astype(int)) == 2**53 - 1


def is_even(bins, count):
    """A chi-squared test, within four deviations on both sides."""
    counts = np.bincount(bins.astype(int).ravel(), minlength=count)
    statistic = ((counts - counts.mean()) ** 2).sum() / counts.mean()
    return len(counts) == count and abs(statistic - (count - 1)) < 4 * math.sqrt(2 * (count - 1))


def test_distributions(kernel):
    body = """
        rng = Random(seed, i)
        floats[i] = (rng.random(), rng.random(), rng.normal(), rng.uniform(2**22, 2**22 + 1))
        ints[i] = rng.integers(0, 3 << 30)
    """
    k = kernel("seed: int, floats: Array[Vec4[f32]], ints: Array[u32]", body)
    floats, ints = np.zeros((2, 1 << 15, 4), np.float32), np.zeros(1 << 15, np.uint32)
    for seed in (0, 1):
        k[len(ints)](seed, floats[seed], ints)
    first, second, normal, coarse = np.moveaxis(floats, -1, 0)
    cell = (first * 16).astype(int)
    assert is_even(first * 256, 256)
    assert is_even(cell * 16 + (second * 16).astype(int), 256)  # Successive draws
    assert is_even(cell[:, ::2] * 16 + cell[:, 1::2], 256)  # Neighbouring streams
    assert is_even(cell[0] * 16 + cell[1], 256)  # Neighbouring seeds
    assert is_even(np.searchsorted(NormalDist().quantiles(256), normal), 256)
    host = spv.Random(1, 9)
    host.random(2)
    assert math.isclose(host.normal(10, 2), 10 + 2 * normal[1, 9], rel_tol=1e-6)
    assert 3.7 < abs(normal).max() < 5.5
    assert np.unique(coarse).tolist() == [2**22, 2**22 + 0.5]
    # A remainder would favour the first third, and a product with no rejection every third number.
    assert is_even(ints // (1 << 26), 48)
    assert is_even(ints % 48, 48)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("Random(0.5, i)", "a seed is an integer"),
        ("Random(2**64, i)", "at most 64 bits"),
        ("Random(0, i).integers(0, 1.5)", "a bound is an integer"),
        ("Random(0, i).integers(3, 3)", "needs low < high"),
        ("Random(0, i).integers(i)", "needs low < high"),
        ("Random(0, i).random(5)", "size is one of 2, 3, 4"),
        ("Random(0, i).random(dtype=i32)", "dtype is one of float32, float64"),
    ],
)
def test_mistakes_on_a_device_and_on_the_host(kernel, call, message):
    with pytest.raises(spv.Error, match=message):
        kernel("a: Array[f32]", f"{call}\na[i] = 1")[1](np.zeros(1, np.float32))
    with pytest.raises(spv.Error, match=message):
        eval(call, {"Random": spv.Random, "i32": spv.i32, "i": 0})
