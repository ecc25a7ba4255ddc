"""A fault follows its launch's output to whichever thread reads it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import spvbuild as spv
from spvbuild.runtime.device import fault_tracking
from tests.support.projects import shader

f32 = np.float32


@pytest.fixture(scope="module")
def poke(build):
    declarations = (
        "layout(binding = 0) buffer A { float a[]; }; layout(push_constant) uniform P { int at; };"
    )
    return build(shader("a[at + int(a[0])] = 1;", declarations, size="1"))[1]


@pytest.fixture(scope="module")
def paint(build):
    declarations = (
        "layout(binding = 0) buffer A { float a[]; }; layout(binding = 1, r32f) uniform image1D m;"
    )
    return build(shader("imageStore(m, 0, vec4(a[0]));", declarations, size="1"))[1]


@pytest.fixture
def worker():
    """Calls a function on a thread that stays alive."""
    with ThreadPoolExecutor(1) as pool:
        yield lambda *call: pool.submit(*call).result()
        pool.submit(spv.synchronize).exception()


ROUTES = [
    "result = out[1:]",
    "result = out.copy()[::2].copy()",
    "other[2:4] = out[:2]; result = other",
    "add(out, other, 1); add(other, last, 1); result = last",
    "add(out, other[::-1], 1); result = other",
    "add(out, np.zeros(8, 'f4'), 1)",
    "steps.run(); result = last",
    "paint(out, image); result = image",
    "paint(out, other); result = other",
    "result = spv.to_device(out)",
]


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize("route", ROUTES)
def test_a_fault_follows_the_data(poke, paint, saxpy, worker, route, step):
    out, other, last = spv.zeros(8 * step)[::step], spv.zeros(8), spv.zeros(8)
    with spv.record() as steps:
        other[:] = out
        saxpy[8](other, last, 1)
    image, add, before = spv.Image(np.zeros(8, f32)), saxpy[8], out.copy()
    names = {**globals(), **locals()}
    worker(poke, out, 99)
    assert not before.numpy().any()
    with pytest.raises(spv.OutOfBounds, match=r"a\[99\]"):
        exec(route, names), names["result"].numpy()


def test_a_recorded_fault_follows_the_data(poke, worker):
    with spv.record() as steps:
        poke(out := spv.zeros(8), 99)
        result = out.copy()
    worker(steps.run)
    with pytest.raises(spv.OutOfBounds):
        result[0]


def test_each_reader_and_the_launching_thread_raise_it_once(poke, worker):
    out = spv.zeros(8)
    for at in (98, 99):
        worker(poke, out, at)
        with ThreadPoolExecutor(1) as third:
            assert third.submit(out.numpy).exception().index == at
        for read in (out.numpy, lambda: worker(out.numpy)):
            with pytest.raises(spv.OutOfBounds, match=rf"a\[{at}\]"):
                read()
            read()


def test_values_that_the_fault_has_not_reached_are_read(poke, saxpy, worker):
    source, good, out, refilled, dropped = (spv.zeros(8) for _ in range(5))
    worker(poke, out, 99), worker(poke, good, 1)
    saxpy[8](source, out, 1)
    refilled[:] = dropped[:] = out
    refilled[:] = 0
    del dropped
    for array in (source, good, refilled, spv.zeros(8)):
        array.numpy()
    spv.synchronize()
    with pytest.raises(spv.OutOfBounds):
        out.numpy()


def test_the_log_stays_short_and_forgets_no_fault(poke, saxpy, worker, monkeypatch):
    out = spv.zeros(8)
    monkeypatch.setattr(fault_tracking, "MAX_ENTRIES", 10)
    monkeypatch.setattr(out.device.fault_tracker, "_limit", 10)
    worker(poke, out, 99)
    for _ in range(30):
        saxpy[8](out, out := spv.zeros(8), 1)
        assert len(out.device.fault_tracker) <= 12
    with pytest.raises(spv.OutOfBounds):
        out.numpy()


def test_a_fault_that_a_wait_passes_over_stays_with_its_data(poke):
    first, second, third, repeated = (spv.zeros(8) for _ in range(4))
    for at, out in enumerate((first, second, third, repeated), start=10):
        poke(out, at)
    with pytest.raises(spv.OutOfBounds, match=r"a\[11\]"):
        second.numpy()
    spv.synchronize(), second.numpy(), poke(repeated, 1), repeated.numpy()
    for at, out in ((12, third.copy()), (10, first)):
        with pytest.raises(spv.OutOfBounds, match=rf"a\[{at}\]"):
            out.numpy()
        out.numpy()
    assert not first.device.fault_tracker
