"""Each function here runs on the device and in Python, which must agree."""

import numpy as np
import pytest

import spvbuild as spv
from tests.support.python_kernels import kernel_text, module_from

BEFORE = """
from collections import namedtuple
from functools import partial, wraps
import enum, operator
from typing import NamedTuple
Pair = namedtuple("Pair", "low high")
STEPS = ((1, 2), (-3, 4), (5, 6))
LONG = tuple(range(0, 120, 3))
TABLE = np.array([[1, 2, 3], [4, 5, 6]], i32)
class Mode(enum.IntEnum):
    ONE = 1
class Config:
    scale = 3
    names = {"gain": 7}
    def scaled(self, x): return x * self.scale
def first_above(values, limit):
    for at, value in enumerate(values):
        for step in range(3):
            if value + step > limit:
                return at, step
    return -1, 0
def sign(x):
    if x < 0:
        return -1
    if x == 0:
        return 0
    return 1
def add(x, y=10, *more, twice=False):
    return (x + y + sum(more)) * (2 if twice else 1)
def power(x, n):
    return 1 if n == 0 else x * power(x, n - 1)
def doubling(function):
    @wraps(function)
    def doubled(*args): return 2 * function(*args)
    return doubled
@doubling
def next_one(x): return x + 1
def apply(function, x): return function(x)
def bump(row):
    if row[0] > 2:
        return
    row[0] += 100
class Point(NamedTuple):
    x: int
    y: int
    def __mul__(self, n): return Point(self.x * n, self.y * n)
    def __neg__(self): return Point(-self.x, -self.y)
    @property
    def size(self): return abs(self.x) + abs(self.y)
ODD, HASHES = {1, 3, 5}, (0xDEADBEEF, 0x9E3779B9, 5)
add_five, config = partial(add, 5), Config()
"""
BODIES = {
    "early returns from nested loops": "at, step = first_above(a, x)\nreturn at * 10 + step",
    "literal results": "return sign(x - 3) * 5",
    "defaults and keywords": "return add(x) + add(x, 1, 2, 3, twice=True) + add_five(x)",
    "recursion that ends at build": "return power(x, 3)",
    "decorated helpers and helpers as values": "return apply(next_one, x) + apply(abs, -x)",
    "a helper that returns nothing": "bump(a[x % 4 :])\nreturn a[0]",
    "named tuples": "p = Pair(x, high=x * 2)\nif x > 3:\n    p = Pair(p.high, 1)\nreturn p.low - p[1]",
    "constants in classes": "return config.scaled(x) + Config.names['gain'] + Mode.ONE",
    "a tuple of pairs": "s = 0\nfor dx, dy in STEPS:\n    s = s * dx + dy + x\nreturn s",
    "a tuple with a break": "s = 0\nfor dx, dy in STEPS:\n    if dy > x:\n        break\n    s += dx\nreturn s",
    "a long tuple": "s = 0\nfor n in LONG:\n    s += n * x\nreturn s + LONG[x] + len(LONG)",
    "tables": "return TABLE[x % 2, x % 3] + TABLE[1][x % 3] + STEPS[x % 3][1] + TABLE[-1, -1] + sum(TABLE[x % 2])",
    "a tuple with a computed index": "return (x, x * 2, 7)[x % 3]",
    "zip and reversed": "s = 0\nfor p, q, n in zip(a, reversed(a[1:]), range(x, 0, -2)):\n    s = s * 3 + p * q + n\nreturn s",
    "ranges near the top": "s = 0\nfor n in range(2147483647 - x, 2147483647, 3):\n    s += n & 7\nreturn s",
    "ranges near the bottom": "s = 0\nfor n in range(-2147483647 + x, -2147483647, -4):\n    s += 1\nreturn s",
    "a computed step": "s = 0\nfor n in range(4, 9 - 2 * x, 2 * x - 7):\n    s = s * 2 + n\nreturn s + len(range(x, 20, 3))",
    "an unsigned range": "s = 0\nfor n in range(u32(x), 0, -2):\n    s += int(n)\nreturn s",
    "assigning to the counter": "s = 0\nfor n in range(x):\n    n += 5\n    s += n\nreturn s",
    "the counter after its loop": "n = -1\nfor n in range(x):\n    pass\nreturn n",
    "the stop is read once": "s = 0\nfor n in range(x):\n    x += 1\n    s += 1\nreturn s",
    "while true": "while True:\n    x = x * 3 + 1\n    if x > 50:\n        break\nreturn x",
    "a loop that never repeats": "while x > 2:\n    x -= 2\n    break\nreturn x",
    "a name that changes type": "y = x\ny = y * 0.5\nfor n in range(2):\n    x = 0.25\n    y += x\nreturn int(y * 4)",
    "swaps": "p, q = 0, 1\nfor _ in range(x):\n    p, q = q, p + q\nreturn p",
    "starred targets": "p, *rest, q = x, 1, 2, 3\nreturn p + add(*rest) + q",
    "chains and walruses": "return (y := x + 1) * (1 < y <= 5 != x) + y",
    "order of evaluation": "n = x % 4\nn, a[n] = 0, 50\nreturn a[0] + a[1]",
    "a slice that shrinks": "s = 0\nrest = a\nwhile len(rest) > x % 3:\n    s = s * 2 + rest[0]\n    rest = rest[1:]\nreturn s",
    "a choice of slices": "part = a[:2] if x % 2 else a[3:]\nreturn part[-1] + len(part)",
    "reductions": "return sum(a[:x]) + max(a) + min(a[1:]) + int(any(a[:x])) + int(all(a))",
    "steps in slices": "return sum(a[x::2]) * 100 + a[::-1][x % 6] + len(a[1:x:3]) + sum(a[-2:]) + len(a[:-9])",
    "methods of named tuples": "p = -(Point(x, 1) * 2)\nreturn p._replace(y=a[0]).size",
    "lists, sets and ranges": "s = 0\nfor d in [-1, 2]:\n    s += d * x\nreturn s + 2 * int(x in [1, 2]) + 4 * int(x in ODD) + 8 * int(x in {0, 7}) + 16 * int(x in range(1, a[2] + 2, 2))",
    "tuples compare": "return int(a[:x].shape == (3,)) + 2 * int((x, 1) != (2, 1))",
    "methods of arrays": "return a[:x].sum() + a.max() * 3 + np.min(a[1:]) + int(a[:x].all()) + a[:5].dot(a[1:]) + x.bit_count()",
    "in place on a slice": "a[x % 3 :] += x\nrest = a[1:]\nrest *= 2\nreturn a[2]",
    "wide literals": "return int(HASHES[x % 3] >> 8) + int(u8(x) < HASHES[x % 3]) + int(u32(x) > (1 if x % 2 else -1))",
    "a counter below an unsigned stop": "s = 0\nfor n in range(u32(x)):\n    s += n - 1\nreturn s",
    "the counter after a known range": "for n in range(4):\n    x += n\nreturn n + operator.add(x, int(np.clip(u8(x), -5, 300)))",
    "an iterator with a name": "s = 0\nfor n in range(2):\n    pairs = zip(a, a[1:])\n    for p, q in pairs:\n        s += p * q + n\nreturn s",
    "a literal or a byte": "y = 200 if x % 2 else u8(x)\nreturn int(y + 55) + int(u8(y) // 2) + int(max(u8(x), 1) - 1)",
    "the least and the greatest byte": "low, high = 255, 0\nfor n in a:\n    low, high = min(low, u8(n + x)), max(high, u8(n + x))\nreturn int(high - low)",
    "a literal that nested loops make a vector": "v = 0\nfor p in range(2):\n    for q in range(3):\n        v = v + Vec2(p + x, q)\nreturn v[0] * v[1]",
    "wide literals go below 0": "return int((HASHES[x % 3] - 10) >> 33)",
    "an integer against a float": "return int(x + 999999996 < 1e9) + 2 * int(2.5 >= x) + 4 * int(x == 3.0) + 8 * int(x > 1.9999999999)",
    "methods of tables": "return TABLE.sum() + np.max(TABLE) + TABLE[0].dot(a[:3]) + TABLE[x % 2].min() + tuple(a.shape)[0]",
    "annotations": "s: i32 = 0\nt: float\nt = 1.5\ns += x\nreturn s + int(t)",
}


@pytest.mark.parametrize("name", BODIES)
def test_it_means_what_it_does_in_python(tmp_path, name):
    work = "def work(x, a):\n" + "".join(f"    {line}\n" for line in BODIES[name].splitlines())
    text = (
        BEFORE
        + work
        + kernel_text("rows: Array2D[i32], out: Array[i32]", "out[i] = work(i, rows[i])")
    )
    module, found = module_from(text, tmp_path), np.zeros(8, np.int32)
    rows = np.tile(np.array([2, 0, 5, -1, 3, 4], np.int32), (8, 1))
    after = rows.copy()
    module.k[8](rows, found)
    assert found.tolist() == [module.work(np.int32(x), row) for x, row in enumerate(after)]
    np.testing.assert_array_equal(rows, after)


def test_an_early_return_ends_the_invocation(kernel):
    out = np.zeros(6, np.int32)
    kernel(
        "out: Array[i32]",
        "for n in range(9):\n    if n == i:\n        return\n    out[i] += 1\nout[i] = -1",
    )[6](out)
    assert out.tolist() == [0, 1, 2, 3, 4, 5]


def test_one_invocation_sums_many_or_the_driver_is_named(kernel):
    out = np.zeros(1, np.int32)
    try:
        kernel("a: Array[i32], out: Array[i32]", "out[0] = sum(a)")[1](
            np.ones(100_000, np.int32), out
        )
    except spv.Error as error:
        assert "Mesa 22" in str(error)
    else:
        assert out[0] == 100_000


def test_a_range_past_i32_is_not_cut_short_in_silence(kernel):
    with pytest.raises(spv.OutOfBounds, match="a bound of this range is 4000000000"):
        kernel("a: Array[i32], n: u32", "for j in range(n - 2, n):\n    a[0] += 1")[1](
            np.zeros(1, np.int32), 4000000002
        )
