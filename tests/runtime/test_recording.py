import contextlib
import gc
import threading
import time

import numpy as np
import pytest

import spvbuild as spv
from tests.support.projects import shader

f32 = np.float32
pytestmark = pytest.mark.usefixtures("device")


def ones(count=70):
    return spv.to_device(np.ones(count, f32))


def test_launches_run_at_each_replay_and_not_before(saxpy):
    x, y = ones(), spv.zeros(70)
    saxpy[70](x, y, 0)  # So that it could take the quick way.
    with spv.record() as steps:
        for n in range(100):
            saxpy[70](x, y, n)
    assert not y.numpy().any()
    steps.run()
    x[:] = 2
    steps.run()
    saxpy[70](y, x, 1)
    np.testing.assert_array_equal(x, 2 + 3 * sum(range(100)))


def test_many_replays_of_launches_that_depend_on_each_other(shift):
    a, b = spv.to_device(np.arange(3000, dtype=np.int32)), spv.zeros(3000, np.int32)
    with spv.record() as steps:
        shift[3000](a, b), shift[3000](b, a), shift[3000](a, a)
    for _ in range(300):
        steps.run()
    np.testing.assert_array_equal(a, (np.arange(3000) - 900).clip(0))


def test_a_recording_keeps_its_arrays_and_outlives_its_last_run(saxpy):
    y = spv.zeros(70)
    with spv.record() as steps:
        saxpy[70](ones(), y, 1)
    gc.collect()
    others = [spv.zeros(70) for _ in range(50)]
    steps.run(), steps.run()
    del steps
    with spv.record():
        saxpy[70](others[0], y, 5)
    np.testing.assert_array_equal(y, 2)


def test_copies_assignments_and_views_are_replayed(saxpy):
    x, y, values = ones(), spv.zeros(70), np.arange(35, dtype=f32)
    with spv.record() as steps:
        y[:] = 0
        y[1::2] = values
        saxpy[35](x[3:38], y[1::2], 1)
        x[:] = y.copy()
    values[:] = -1
    expected, result = np.ones(70, f32), np.zeros(70, f32)
    for _ in range(3):
        steps.run()
        result[1::2] = np.arange(35) + expected[3:38]
        expected[:] = result
    np.testing.assert_array_equal(x, expected)


def test_zeros_in_a_block_are_zeros_at_each_run(saxpy):
    x = ones()
    with spv.record() as steps:
        saxpy[70](x, total := spv.zeros(70), 3)
    steps.run(), steps.run()
    np.testing.assert_array_equal(total, 3)


def test_a_uniform_block_is_taken_like_a_scalar(build):
    declarations = "layout(binding = 0) uniform U { float a; float b; }; layout(binding = 1) buffer O { float o; };"
    kernel, out = build(shader("o += a * b;", declarations, size="1")), spv.zeros(1)
    with spv.record() as steps:
        for a in (1, 2):
            kernel[1]({"a": a, "b": 10}, out)
    steps.run(), steps.run()
    assert out[0] == 60


def test_each_replay_reports_its_own_fault(build):
    kernel = build(shader("a[a[0]] = 1;", size="1"))
    a = spv.to_device(np.array([5, 0], np.uint32))
    with spv.record() as steps:
        kernel[1](a)
    spv.synchronize()
    for index in (5, 1, 7):
        a[0] = index
        steps.run()
        if index > 1:
            with pytest.raises(spv.OutOfBounds, match=rf"a\[{index}\]"):
                spv.synchronize()
        assert a[1] == (index != 5)


def test_recordings_nest(saxpy):
    x, y = ones(), spv.zeros(70)
    with spv.record() as outer:
        with spv.record() as inner:
            saxpy[70](x, y, 1)
        inner.run(), inner.run()
        saxpy[70](x, y, 10)
    del inner
    outer.run()
    np.testing.assert_array_equal(y, 12)


def test_a_block_may_be_entered_and_inspected_by_other_means(saxpy):
    x, y, steps = ones(), spv.zeros(70), spv.record()
    assert steps.__exit__
    with contextlib.ExitStack() as stack:
        assert stack.enter_context(steps).__exit__
        saxpy[70](x, y, 1)
    saxpy[70](x, y, 10)
    np.testing.assert_array_equal(y, 10)
    steps.run()
    np.testing.assert_array_equal(y, 11)


def test_other_threads_are_not_recorded(saxpy):
    x, y = ones(), spv.zeros(70)
    with spv.record() as steps:
        thread = threading.Thread(target=saxpy[70], args=(x, y, 1))
        thread.start(), thread.join()
    steps.run()
    np.testing.assert_array_equal(y, 1)


def test_what_cannot_be_replayed_raises(saxpy):
    x, y = ones(), spv.zeros(70)
    with pytest.raises(TypeError, match="x is on the host"), spv.record() as failed:
        saxpy[70](np.ones(70, f32), y, 1)
    with pytest.raises(spv.Error, match="ended without an error"):
        failed.run()
    elsewhere = spv.zeros(70, device="simulator")
    with pytest.raises(ValueError, match="cannot be recorded"), spv.record():
        y[:] = elsewhere
    for through_the_host in (spv.to_device, spv.Image):
        with pytest.raises(ValueError, match="cannot be recorded"), spv.record():
            through_the_host(x)
    with pytest.raises(spv.Error, match="time the recording's run"), spv.record():
        spv.device_time(saxpy[70], x, y, 1)
    saxpy[70](x, y, 1)
    np.testing.assert_array_equal(y, 1)


def test_device_time_names_what_it_takes():
    with pytest.raises(spv.Error, match="takes a launcher or a function"):
        spv.device_time(3)


def test_device_time_runs_the_launch_and_leaves_out_the_host(saxpy):
    x, y, on_host = ones(), spv.zeros(70), np.zeros(70, f32)
    with spv.record() as steps:
        saxpy[70](x, y, 1)
    start = time.perf_counter()
    times = [
        spv.device_time(saxpy[70], x, y, a=1),
        spv.device_time(steps.run),
        spv.device_time(saxpy[70], x, on_host, 3),
    ]
    assert min(times) > 0 and sum(times) < time.perf_counter() - start
    assert spv.device_time(time.sleep, 0.001) == 0
    assert {*y.numpy()} == {2} and {*on_host} == {3}
