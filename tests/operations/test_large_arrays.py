"""Operations on arrays larger than a storage buffer, on a device whose buffers are made small."""

import numpy as np
import pytest

import spvbuild as spv
from tests.runtime import weak
from tests.support.random_arrays import assert_same

LIMIT = 1 << 14


@pytest.fixture(scope="module")
def small_buffers():
    return weak.new_device("unmappable", maxStorageBufferRange=LIMIT)


@pytest.fixture
def names(small_buffers):
    """The same arrays on the host and on the device. Sums of such small integers are exact."""
    rng = np.random.default_rng(0)
    host = {
        "a": rng.integers(-9, 9, (101, 103)).astype(np.float32),
        "i": rng.integers(-101 * 103, 101 * 103, 4500).astype(np.int32),
    }
    with weak.in_use(small_buffers):
        yield host, {name: spv.to_device(array) for name, array in host.items()}


@pytest.mark.parametrize(
    "program",
    [
        "a[1:] += a[:-1]",
        "a = a[::-1, :101] + a[:, 2:].T",
        "a = a.T.copy()",
        "a = a.sum()",
        "a = a.sum(axis=0)",
        "a[:] = 3; a = a.mean()",
        "a = a.argmax()",
        "a[60, 1] = a[90, 2] = np.nan; a = a.argmax()",
        "a = a.cumsum()",
        "a = a.cumsum(axis=0)",
        "a = a.T @ a",
        "a = a.ravel()[i]",
        "a.ravel()[i] = a.ravel()[:4500].copy()",
        "a.sort()",
        "a = np.sort(a, axis=None)",
        "a = a.argsort(axis=None, kind='stable')",
    ],
)
def test_a_program_gives_numpys_result(program, names):
    host, device = names
    assert host["a"].nbytes > 2 * LIMIT
    for each in names:
        exec(program, {"np": np}, each)
    assert_same(device["a"], host["a"])


def test_an_index_is_checked_against_the_whole_axis(names):
    a, i = names[1].values()
    i[4000] = a.size
    with pytest.raises(spv.OutOfBounds) as raised:
        a.ravel()[i].numpy()
    assert (raised.value.index, raised.value.length) == (a.size, a.size)
