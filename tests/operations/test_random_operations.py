"""Operations on random shapes, views and dtypes give NumPy's results.

Nearly every case compiles a kernel, so one seed runs by default. `--seeds 0:200` runs many.
"""

import warnings

import numpy as np
import pytest

import spvbuild as spv
from tests.support.random_arrays import DTYPES, assert_same, pick, random_pair, random_shape

UFUNCS = sorted(
    {each for each in vars(np).values() if isinstance(each, np.ufunc) and not each.signature}
    - {np.isnat, np.spacing},
    key=lambda ufunc: ufunc.__name__,
)
LONG_SHAPES = [(140_001,), (1100, 130), (3, 2500), (1500, 3), (2, 300, 37), (300, 130), (40, 9, 40)]


@pytest.fixture
def rng(slow_seed, request):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", RuntimeWarning)  # NumPy's, about means of nothing.
        yield np.random.default_rng([slow_seed, *request.node.originalname.encode()])


@pytest.fixture(autouse=True)
def _even_seeds_run_the_kernels_for_a_gpu(slow_seed, monkeypatch):
    for module in ("reductions", "scans", "sorting") * (slow_seed % 2 == 0):
        monkeypatch.setattr(f"spvbuild.operations.{module}.prefers_runs", lambda device: False)


def any_shape(rng):
    return pick(rng, LONG_SHAPES) if rng.random() < 0.5 else random_shape(rng)


def random_operands(rng, shape, dtypes):
    """Operands that broadcast: device arrays, at least one, with host arrays and numbers."""
    pairs, certain = [], rng.integers(len(dtypes))
    for at, dtype in enumerate(dtypes):
        own = tuple(n if rng.random() < 0.8 else 1 for n in shape[pick(rng, [0, 0, 1, 9]) :])
        host, device = random_pair(rng, own, dtype)
        kind = (
            "device" if at == certain else pick(rng, ["device"] * 3 + ["host", "numpy", "python"])
        )
        number = dtype.type(3) if kind == "numpy" else pick(rng, [True, 2, 7, 1.5])
        pairs.append({"device": (host, device), "host": (host, host)}.get(kind, (number, number)))
    return zip(*pairs, strict=True)


def check(function, host, device, ulps=0, **options):
    """NumPy's result, or an error where NumPy has one."""
    what = f"{function.__name__} of {device} with {options}"
    try:
        expected = function(*host, **options)
    except (TypeError, ValueError, IndexError):
        with pytest.raises(spv.Error):
            function(*device, **options)
            spv.synchronize()
        return
    found = function(*device, **options)
    for pair in (
        zip(found, expected, strict=True) if type(expected) is tuple else [(found, expected)]
    ):
        assert_same(*pair, ulps, what)


def test_ufuncs(rng):
    for _ in range(3):
        ufunc, dtype = pick(rng, UFUNCS), pick(rng, DTYPES)
        dtypes = [pick(rng, [dtype, pick(rng, DTYPES)]) for _ in range(ufunc.nin)]
        check(ufunc, *random_operands(rng, random_shape(rng), dtypes), ulps=8)


def test_where_and_clip(rng):
    dtypes = [pick(rng, DTYPES) for _ in range(3)]
    check(pick(rng, [np.where, np.clip]), *random_operands(rng, random_shape(rng), dtypes))


def test_an_output_may_overlap_its_operands(rng):
    host, device = random_pair(rng, (6, 6, *random_shape(rng, 3)), pick(rng, DTYPES[1:]))
    views = [lambda a: a[1:, 1:], lambda a: a[:5, :5], lambda a: a[:0:-1, 1:].swapaxes(0, 1)]
    first, second, out = (pick(rng, views) for _ in range(3))
    for array in (host, device):
        assert np.subtract(first(array), second(array), out=(target := out(array))) is target
    assert_same(device, host, ulps=1)


def test_conversion_and_assignment(rng):
    shape, wanted = random_shape(rng), pick(rng, DTYPES)
    given = pick(rng, DTYPES)
    is_defined = given.kind != "f" or wanted.kind in "fb"
    host, device = random_pair(rng, shape[1:], given, are_special=is_defined)
    if not is_defined:
        host, device = abs(host), abs(device)
    assert_same(device.astype(wanted), host.astype(wanted), ulps=1e-3)
    expected, target = random_pair(rng, shape, wanted)
    expected[...], target[...] = host, device
    assert_same(target, expected, ulps=1e-3)
    target.fill(5)
    assert_same(target, np.full(shape, 5, wanted))


def test_reductions(rng):
    for _ in range(2):
        function = pick(
            rng, [np.sum, np.mean, np.min, np.max, np.any, np.all, np.argmin, np.argmax]
        )
        shape, dtype = any_shape(rng), pick(rng, DTYPES)
        adds = function in (np.sum, np.mean)
        if adds and dtype == "f2":  # NumPy rounds each step of a sum along an early axis.
            shape = random_shape(rng, 2)
        is_exact = function is np.sum and dtype.kind != "f"
        host, device = random_pair(rng, shape, dtype, are_special=is_exact or not adds)
        some = tuple(at for at in range(len(shape)) if rng.random() < 0.5)
        one = int(rng.integers(-len(shape), len(shape))) if shape else None
        for axis in (None, one, one if "arg" in function.__name__ else some):
            check(function, [host], [device], 2 * adds, axis=axis, keepdims=rng.random() < 0.5)


def test_cumsum(rng):
    dtype = pick(rng, DTYPES)
    shape = random_shape(rng, 2) if dtype == "f2" else any_shape(rng)
    host, device = random_pair(rng, shape, dtype, are_special=dtype.kind != "f")
    for axis in (None, *range(len(shape))):
        check(np.cumsum, [host], [device], axis=axis, dtype=dtype if rng.random() < 0.2 else None)


def test_sorts(rng):
    shape = pick(rng, [(5000,), (3, 2049), (300, 2), (9, 200), random_shape(rng)])
    host, device = random_pair(rng, shape, pick(rng, DTYPES))
    axis = pick(rng, [None, *range(len(shape))])
    check(np.argsort, [host], [device], axis=axis, kind="stable")
    expected = np.take_along_axis(
        host.ravel() if axis is None else host, host.argsort(axis, "stable"), axis or 0
    )
    bits = f"u{host.itemsize}"  # They show which zero and which NaN went where.
    assert_same(np.sort(device, axis).view(bits), expected.view(bits))


def test_matmul(rng):
    height, width = (pick(rng, [0, 1, 1, 3, 17, 33]) for _ in range(2))
    depth, batch = pick(rng, [0, 1, 5, 5, 40, 40]), random_shape(rng, 2)
    left = pick(rng, [(depth,), (height, depth), (*batch, height, depth)])
    right = pick(rng, [(depth,), (depth, width), (*batch[1:], depth, width)])
    dtypes = [pick(rng, DTYPES)] * 2 if rng.random() < 0.7 else [pick(rng, DTYPES) for _ in "ab"]
    pairs = [random_pair(rng, *each, False) for each in zip((left, right), dtypes, strict=True)]
    check(np.matmul, *zip(*pairs, strict=True), ulps=1)


def test_indexing_by_an_array(rng):
    shape = (5, *(n or 2 for n in random_shape(rng, 3)))
    dtype = pick(rng, DTYPES)
    host, device = random_pair(rng, shape, dtype)
    axis, index_type = rng.integers(len(shape)), pick(rng, DTYPES[1:9])
    indices = rng.integers(
        -shape[axis] * (index_type.kind == "i"), shape[axis], random_shape(rng, 2)
    )
    indices = np.asarray(indices, index_type)
    basic = [pick(rng, [slice(None), slice(None), slice(None, None, -2), 0]) for _ in shape]
    given = pick(rng, [indices, spv.to_device(indices), spv.to_device(indices)])
    host_key, key = ((*basic[:axis], each, *basic[axis + 1 :]) for each in (indices, given))
    assert_same(device[key], host[host_key])
    values = random_pair(rng, host[host_key].shape, dtype)
    host[host_key], device[key] = values[0].copy(), values[1]
    assert_same(device, host)


def test_concatenate(rng):
    shape, dtypes = (3, *random_shape(rng, 3)), [pick(rng, DTYPES) for _ in range(2)]
    axis = int(rng.integers(len(shape)))
    shapes = [(*shape[:axis], length, *shape[axis + 1 :]) for length in rng.integers(4, size=3)]
    host, device = zip(*(random_pair(rng, each, pick(rng, dtypes)) for each in shapes), strict=True)
    check(np.concatenate, [host], [(*device[:2], host[2])], axis=pick(rng, [axis, axis, None]))
