import math

import numpy as np
import pytest

from spvbuild.lang.fingerprints import fingerprint, matches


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
        (0.1, 0.1000000001, False),
        (0.0, 1e-300, False),
        (1.0, 1, False),
        (math.inf, math.nan, False),
        ((1e9, 0.1), (1e9, 0.2), False),
        (np.arange(999.0), np.r_[1.0, 0, 2:999], False),
        (np.zeros((2, 3)), np.zeros((3, 2)), False),
        (2**40, 2**40 + 1, False),
    ],
)
def test_nothing_else_may_differ(built, found, is_same):
    assert matches(found, fingerprint(built)) == is_same
