"""Random arrays that are alike on the host and on the device, and a comparison of results."""

import numpy as np

import spvbuild as spv

DTYPES = [np.dtype(code) for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split()]  # noqa: SIM905


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_shape(rng, most=5):
    lengths = [0, *[1] * 6, *[2, 3, 4, 5, 7] * 4]
    return tuple(pick(rng, lengths) for _ in range(rng.integers(most + 1)))


def random_values(rng, shape, dtype, are_special=True):
    """Values with many ties. Special ones are the extremes, NaN and both zeros."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < pick(rng, [0.02, 0.5, 0.98]))
    values = np.asarray(rng.integers(-9 * (dtype.kind != "u"), 10, shape)).astype(dtype)
    if not are_special:
        return values
    if dtype.kind == "f":
        others = np.asarray(rng.normal(0, 10, shape)).astype(dtype)
        special = np.array([np.nan, -np.nan, np.inf, -np.inf, -0.0], dtype)
    else:
        least, greatest = np.iinfo(dtype).min, np.iinfo(dtype).max
        others = rng.integers(least, greatest, shape, dtype)
        special = np.array([least, greatest], dtype)
    values = np.where(rng.random(shape) < 0.5, values, others)
    return np.where(rng.random(shape) < pick(rng, [0, 0.1]), rng.choice(special, shape), values)


def random_pair(rng, shape, dtype, are_special=True):
    """One array on the host and on the device. Half of the time it is a view of a larger one."""
    is_view = rng.random() < 0.5
    order = rng.permutation(len(shape)) if is_view else np.arange(len(shape))
    steps = [pick(rng, [1, 1, 2, -1]) if is_view else 1 for _ in shape]
    starts = [int(rng.integers(2)) * is_view for _ in shape]
    whole = [shape[at] * abs(k) + first for at, k, first in zip(order, steps, starts, strict=True)]
    host = random_values(rng, tuple(whole), dtype, are_special)
    cut, stepped = (
        (*(slice(n, None) for n in starts), ...),
        (*(slice(None, None, k) for k in steps), ...),
    )
    return tuple(a[cut][stepped].transpose(np.argsort(order)) for a in (host, spv.to_device(host)))


def assert_same(found, expected, ulps=0, what=""):
    """The result is on the device, and has NumPy's shape, dtype and values."""
    expected = np.asarray(expected)
    assert isinstance(found, spv.DeviceArray), what
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype), what
    if ulps and expected.dtype.kind == "f":
        limits = np.finfo(expected.dtype)
        tolerances = {"rtol": ulps * float(limits.eps), "atol": float(limits.tiny)}
        wide = found.numpy().astype(float), expected.astype(float)
        np.testing.assert_allclose(*wide, **tolerances, err_msg=what)
    else:
        np.testing.assert_array_equal(found.numpy(), expected, err_msg=what)
