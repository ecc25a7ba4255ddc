"""Whatever looks like a write takes effect or raises."""

import operator
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import spvbuild as spv
from tests.runtime import weak
from tests.support.projects import shader

f32, ROUNDS = np.float32, 40
AT = "layout(push_constant) uniform P { int at; };"


@pytest.fixture(scope="module")
def bump(build):
    return build(
        shader("a[at] += 1;", "layout(binding = 0) buffer A { float a[]; };" + AT, size="1")
    )


def together(*jobs):
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(len(jobs)) as pool:
            list(pool.map(lambda job: [job(n) for n in range(1, ROUNDS + 1)], jobs))
    finally:
        sys.setswitchinterval(interval)


def test_threads_write_overlapping_views_of_a_host_array(bump):
    a = np.zeros(8, f32)
    views = [(a, 0), (a, 1), (a[::-1], 5), (memoryview(a[3:]), 0)]
    together(*(lambda _, each=each: bump[1](*each) for each in views))
    assert a.tolist() == [ROUNDS] * 4 + [0] * 4


def test_threads_write_one_padded_array_and_one_dict(build):
    padded = (
        "layout(binding = 0) buffer A { vec3 v[]; }; layout(binding = 1) buffer B { int n, m; };"
    )
    kernel, v = build(shader("v[at].x += 1; n += 1;", padded + AT, size="1")), np.zeros((2, 3), f32)
    own, shared = [{"n": 0, "m": 0} for _ in range(2)], {"n": 0, "m": 0}
    together(lambda _: kernel[1](v, own[0], 0), lambda _: kernel[1](v, own[1], 1))
    together(*[lambda _: kernel[1](np.zeros((2, 3), f32), shared, 0)] * 2)
    assert v[:, 0].tolist() == [ROUNDS] * 2 and shared["n"] == 2 * ROUNDS


@pytest.mark.parametrize("kind", ["as it is", "unmappable"])
def test_a_copied_view_undoes_no_launch_recording_or_assignment(bump, kind):
    def assign(n):
        assert a[8] == n - 1
        a[8] = n

    with weak.in_use(kind):
        a = spv.zeros(16)
        with spv.record() as steps:
            bump[1](a[::2], 3)
        together(
            lambda _: bump[1](a[::2], 0),
            lambda _: bump[1](a[1:], 1),
            lambda _: bump[1](a, 4),
            lambda _: steps.run(),
            assign,
        )
        assert a.numpy()[:10].tolist() == [ROUNDS, 0] * 5


@pytest.mark.parametrize("make", [np.asarray, spv.to_device])
def test_threads_write_one_array_as_an_image(build, make):
    image = "layout(binding = 0, r32f) uniform image1D m;" + AT
    kernel = build(shader("imageStore(m, at, imageLoad(m, at) + 1);", image, size="1"))
    a = make(np.zeros(2, f32))
    together(lambda _: kernel[1](a, 0), lambda _: kernel[1](a, 1))
    np.testing.assert_array_equal(a, ROUNDS)


@pytest.mark.parametrize("name", ["add", "sub", "mul", "floordiv", "mod", "pow", "or", "lshift"])
def test_in_place_operators_are_numpys(name):
    host, operate = np.arange(1, 7).reshape(3, 2), getattr(operator, f"i{name}")
    array = spv.to_device(host)
    for a in (host, array):
        assert operate(a, np.array([2, 3])) is a
        operate(a[1:], 2), operate(a[0, 0, ...], 3)
        for row in a:
            operate(row, 2)
    np.testing.assert_array_equal(array, host)


@pytest.mark.parametrize(
    "write",
    [
        "np.asarray(a)[0] = 5",
        "np.asarray(a, a.dtype).fill(5)",
        "np.add.at(a, [0], 1)",
        "np.put(a, [0], 5)",
        "np.nan_to_num(a, copy=False)",
        "structs[0]['mass'] = 5",
        "structs[0]['at'][1] = 5",
        "for each in structs: each['mass'] += 5",
        "np.asarray(image)[0] = 5",
        "image += np.ones(4, 'f4')",
    ],
)
def test_a_write_that_would_reach_only_a_copy_raises(write):
    structs = spv.zeros(2, [("mass", f32), ("at", f32, 2)])
    names = {"np": np, "a": spv.zeros(4), "structs": structs, "image": spv.Image(np.ones(4, f32))}
    with pytest.raises((TypeError, ValueError, AttributeError)):
        exec(write, names)


def test_copies_that_are_asked_for_can_be_written():
    a = spv.zeros(2, [("mass", f32)])
    for copy in (a.numpy(), np.array(a), a[0].copy()):
        copy["mass"] = 5
    a[1] = copy
    assert a.numpy()["mass"].tolist() == [0, 5]


@pytest.mark.parametrize("is_hard", [False, True])
def test_a_masked_output_keeps_its_mask(bump, is_hard):
    a = np.ma.masked_array(np.zeros(3, f32), [0, 1, 1], hard_mask=is_hard)
    bump[1](a, 0), bump[1](a, 1)
    assert a.data.tolist() == [1, 1, 0] and a.mask.tolist() == [False, True, True]
