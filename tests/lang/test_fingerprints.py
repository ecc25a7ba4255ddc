import enum
import math
from fractions import Fraction

import numpy as np
import pytest

from spvbuild.lang.dependencies import fingerprints
from spvbuild.lang.dependencies.snapshots import Snapshot

PADDED = np.dtype({"names": ["a"], "formats": ["u1"], "itemsize": 2})


def is_recognised(built, found):
    return fingerprints.matches(Snapshot(found), fingerprints.fingerprint(Snapshot(built)))


@pytest.mark.parametrize("count", [1, 7, 65_000])
@pytest.mark.parametrize(("dtype", "ulps"), [("f2", 1), ("f4", 8), ("f8", 127)])
def test_each_float_of_a_table_may_be_rounded_otherwise_but_not_changed(dtype, ulps, count):
    table, rng = (2 * np.sin(1 + np.arange(count))).astype(dtype), np.random.default_rng(0)
    table[abs(table) < 0.01] = 1
    bits = table.view(f"i{table.itemsize}")
    assert is_recognised(
        table, (bits + rng.integers(-ulps, ulps + 1, count, bits.dtype)).view(dtype)
    )
    for step in (ulps + 1, -ulps - 2, 256):
        changed = bits.copy()
        changed[count // 2] += step
        assert not is_recognised(table, changed.view(dtype))


@pytest.mark.parametrize(
    ("built", "found", "is_same"),
    [
        (0.1, math.nextafter(0.1, 1), True),
        (1.0, math.nextafter(1, 0), True),
        ((1e308, math.nan, [2, -math.inf]), (1e308, -math.nan, [2, -math.inf]), True),
        (np.zeros(0), np.zeros(0), True),
        (0.1, 0.1 + 1e-12, False),
        (1e-12, 1.001e-12, False),
        (0.0, 1e-300, False),
        (0.0, -0.0, False),
        ((1.0, 1e-30), (1.0, 2e-30), False),
        (np.float32([3e38, 1e-20]), np.float32([3e38, 2e-20]), False),
        (np.uint32(255), np.int64(255), False),
        ((4, "/where/it/was/built"), (4, "/where/it/is"), True),
        ((4, "fast"), (4, "slow"), False),
        (np.full(2, 255, "u1").view(PADDED), np.uint8([255, 0]).view(PADDED), True),
        (np.arange(100), np.r_[0:99, 100], False),
        ({"a", "b", 3}, {3, "b", "a"}, True),
        ({1, 2}, {1, 3}, False),
        (Fraction(1, 3), Fraction(1, 4), False),
        (enum.Enum("Mode", {"A": 1}).A, enum.Enum("Mode", {"A": 2}).A, False),
        (np.sin, np.cos, False),
        (np.float32, np.float16, False),
        (1.0, 1, False),
        (True, 1, False),
        (math.inf, math.nan, False),
        (np.arange(999.0), np.r_[1.0, 0, 2:999], False),
        (np.zeros((2, 3)), np.zeros((3, 2)), False),
        (2**40, 2**40 + 1, False),
    ],
)
def test_only_rounding_and_absolute_paths_may_differ(built, found, is_same):
    assert is_recognised(built, found) == is_same
