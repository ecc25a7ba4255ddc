import enum
import math

import numpy as np
import pytest

from spvbuild.lang.fingerprints import fingerprint, matches

PADDED = np.dtype({"names": ["a"], "formats": ["u1"], "itemsize": 2})


@pytest.mark.parametrize("count", [1, 7, 65_000])
@pytest.mark.parametrize(("dtype", "ulps"), [("f2", 1), ("f4", 4), ("f8", 4)])
def test_a_table_may_be_rounded_otherwise_but_not_changed(dtype, ulps, count):
    table = near = (2 + np.sin(np.arange(count))).astype(dtype)
    for _ in range(ulps):
        near = np.nextafter(near, near + 1)
    changed = table.copy()
    changed[count // 2] += 9 if dtype == "f2" else 0.01
    assert matches(near, fingerprint(table))
    assert not matches(changed, fingerprint(table))


@pytest.mark.parametrize(
    ("built", "found", "is_same"),
    [
        (0.1, math.nextafter(0.1, 1), True),
        ((1e308, math.nan, [2, -math.inf]), (1e308, math.nan, [2, -math.inf]), True),
        (np.zeros(0), np.zeros(0), True),
        (0.1, 0.10001, False),
        (0.0, 1e-8, False),
        (0.0, 1e-17, True),
        (np.float32(0.1), 0.1, True),
        (np.uint32(255), np.int64(255), True),
        (np.float32([1, 1e-8]), np.float64([1, 0]), True),
        ((4, "/where/it/was/built"), (4, "/where/it/is"), True),
        ("fast", "slow", False),
        (np.float32([3e38, 1]), np.float32([3e38, 3]), False),
        (np.full(2, 255, "u1").view(PADDED), np.uint8([255, 0]).view(PADDED), True),
        (np.arange(100), np.r_[0:99, 100], True),
        (np.arange(100), np.r_[0:99, 102], False),
        (np.arange(64), np.r_[0:63, 64], False),
        (enum.Enum("Mode", {"A": 1}).A, enum.Enum("Mode", {"A": 2}).A, False),
        (1.0, 1, False),
        (math.inf, math.nan, False),
        ((1e9, 0.1), (1e9, 0.3), False),
        (np.arange(999.0), np.r_[1.0, 0, 2:999], False),
        (np.zeros((2, 3)), np.zeros((3, 2)), False),
        (2**40, 2**40 + 1, False),
    ],
)
def test_only_what_plainly_differs_counts(built, found, is_same):
    assert matches(found, fingerprint(built)) == is_same
