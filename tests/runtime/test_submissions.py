"""No submission comes near a watchdog's 2 s, and quick launches still go together."""

import math
import random
import struct

import numpy as np
import pytest

import spvbuild as spv
from spvbuild.runtime.vulkan import transfers
from tests.runtime import weak
from tests.runtime.virtual_time import VirtualGpu
from tests.support.projects import shader

pytestmark = pytest.mark.vulkan
SAFE, SLOW = 0.1, 300_000
"""Seconds for a submission, and microseconds for a launch."""
COUNTER = "layout(binding = 0) buffer A { uint a[]; };"
COUNTS = "if (i == 0 && n != -1) a[0] += 1;"


def microseconds_by_product(push, groups):
    n, x = struct.unpack_from("<if", push)
    return 1e-6 * abs(n) * x * groups


@pytest.fixture
def gpu(monkeypatch, request):
    gpu = VirtualGpu(monkeypatch, microseconds_by_product)
    with weak.in_use(weak.new_device(**getattr(request, "param", {}))) as gpu.device:
        gpu.device.physical.timestamp_bits = 0
        yield gpu


@pytest.fixture(scope="session")
def kernel(build):
    scalars = "layout(push_constant) uniform P { int n; float x; };"
    identity = "layout(constant_id = 0) const int ID = 0;"
    return build(
        shader(
            "if (i == 0 && n + x != ID - 0.5) a[0] += 1;", COUNTER + scalars + identity, size="1"
        )
    )


@pytest.fixture
def a(gpu):
    return spv.zeros(1, np.uint32)


def repeat(times, launch, *arguments):
    for _ in range(times):
        launch(*arguments)


def warm(gpu, launch, *arguments):
    repeat(600, launch, *arguments), gpu.device.wait()
    gpu.submissions.clear()


@pytest.mark.parametrize("microseconds", [1000, 30_000, SLOW])
def test_a_kernel_that_was_never_timed(gpu, kernel, a, microseconds):
    repeat(300, kernel[1], a, microseconds, 1)
    assert a[0] == 300 and gpu.longest_shared() < SAFE


def test_device_time_raises_without_timestamps(gpu, kernel, a):
    with pytest.raises(spv.Error, match=r"device_time cannot run on .*: it needs timestamps"):
        spv.device_time(kernel[1], a, 1, 1)


def test_no_launch_waits_for_a_measurement(gpu, kernel, a):
    repeat(60, kernel[1], a, SLOW, 1)
    assert gpu.waited == 0 and len(gpu.submissions) == 60


@pytest.mark.parametrize("scalars", ["constant", "counter", "random"])
def test_quick_launches_are_batched(gpu, kernel, a, scalars):
    gpu.launch_seconds, bits = lambda *_: 5e-6, random.Random(0).getrandbits
    for n in range(3000):
        kernel[1](a, *{"constant": (1, 1), "counter": (n, n / 7), "random": (bits(31), 1)}[scalars])
        if n == 999:
            gpu.submissions.clear()
    assert a[0] == 3000 and len(gpu.submissions) < 50


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ((1, 1, 1), (1, SLOW, 1)),
        ((1, 10, 1), (1, SLOW, 1)),
        ((1, -10, 1), (1, -SLOW, 1)),
        ((1, 0, SLOW), (1, 1, SLOW)),
        ((1, 1, 1), (1, 1, SLOW)),
        ((1, SLOW, 0), (1, SLOW, 1)),
        ((1, 20, 1), (3000, 20, 1)),
    ],
)
def test_a_grid_or_a_scalar_that_suddenly_grows(gpu, kernel, a, before, after):
    warm(gpu, kernel[before[0]], a, *before[1:])
    repeat(20, kernel[after[0]], a, *after[1:])
    assert a[0] == 620 and gpu.longest_shared() < SAFE
    gpu.submissions.clear()
    repeat(500, kernel[before[0]], a, *before[1:])
    assert a[0] == 1120 and len(gpu.submissions) < 8


def test_two_scalars_that_were_large_only_separately(gpu, kernel, a):
    warm(gpu, kernel[1], a, 500, 1), warm(gpu, kernel[1], a, 1, 500)
    repeat(20, kernel[1], a, 500, 500)
    assert a[0] == 1220 and gpu.longest_shared() < SAFE


def test_an_array_that_suddenly_grows(gpu, kernel, a):
    warm(gpu, kernel[1], a, 1, 1)
    gpu.launch_seconds, long = lambda *_: 0.1, spv.zeros(20_000, np.uint32)
    repeat(20, kernel[1], long, 1, 1)
    assert long[0] == 20 and gpu.longest_shared() < 2 * SAFE


@pytest.mark.parametrize("where", ["host", "device", "recording"])
def test_a_uniform_block_that_suddenly_grows(gpu, build, a, where):
    block = "layout(binding = 1) uniform U { int unused; int n; };"
    launcher, on_device = build(shader(COUNTS, COUNTER + block))[1], spv.zeros(2, np.int32)
    with spv.record() as steps:
        repeat(10, launcher, a, on_device)
    for n, times in (10, 30), (SLOW, 2):
        gpu.device.wait()
        gpu.launch_seconds, on_device[1] = lambda *_, n=n: n * 1e-6, n
        if where == "host":  # Only in a recording does a launch on a dict not wait.
            with spv.record() as steps:
                repeat(10, launcher, a, {"unused": 0, "n": n})
        repeat(*(10 * times, launcher, a, on_device) if where == "device" else (times, steps.run))
    assert a[0] == 320 and gpu.longest_shared() < SAFE


def test_one_quick_warm_up_is_not_trusted(gpu, kernel, a):
    kernel[1](a, 1, 1), gpu.device.wait()
    gpu.launch_seconds = lambda *_: 0.03
    repeat(300, kernel[1], a, 1, 1)
    assert a[0] == 301 and gpu.longest_shared() < SAFE


@pytest.mark.parametrize("is_recorded", [False, True])
def test_a_time_that_depends_on_data_is_followed_up_and_down(gpu, kernel, a, is_recorded):
    def run():
        repeat(100, kernel[1], a, 1, 1)

    if is_recorded:
        with spv.record() as steps:
            run()
        run = steps.run
    for seconds in (1e-6, 0.005, 1e-6):
        gpu.launch_seconds = lambda *_, seconds=seconds: seconds
        run(), gpu.device.wait(), gpu.submissions.clear()
        run(), gpu.device.wait(), run(), gpu.device.wait()
        assert gpu.longest_shared() < SAFE and (seconds > 1e-3 or len(gpu.submissions) < 20)


def test_many_kernels_mixed(gpu, kernel, a):
    times = [1, 3, 10, 100, 3000, 15_000, SLOW]
    launchers = [(kernel.specialize(ID=id)[1], n) for id, n in enumerate(times)]
    weights = [100, 100, 100, 30, 5, 5, 2]
    for launcher, n in random.Random(0).choices(launchers, weights, k=3000):
        launcher(a, n, 1)
    assert a[0] == 3000 and gpu.longest_shared() < SAFE and len(gpu.submissions) < 400


def test_a_pause_on_the_host_is_not_taken_for_time_on_the_device(gpu, kernel, a):
    warm(gpu, kernel[1], a, 20, 1)
    for _ in range(3):
        repeat(512, kernel[1], a, 20, 1)
        gpu.now += 5
    assert len(gpu.submissions) < 15


def test_slow_launches_that_ended_unseen_are_not_taken_for_quick_ones(gpu, kernel, a):
    for _ in range(3):
        repeat(40, kernel[1], a, SLOW, 1)
        gpu.now += 100
    assert a[0] == 120 and gpu.longest_shared() == 0


@pytest.mark.parametrize("gpu", [{"maxComputeWorkGroupCount": [2, 2, 2]}], indirect=True)
def test_the_parts_of_a_split_dispatch_go_separately(gpu, kernel, a):
    repeat(3, kernel[40], a, SLOW, 1)
    assert a[0] == 3 and gpu.longest_shared() < SAFE and len(gpu.submissions) >= 60


@pytest.mark.parametrize("microseconds", [100, 5000, SLOW])
def test_a_recording_is_divided(gpu, kernel, a, microseconds):
    with spv.record() as steps:
        repeat(300, kernel[1], a, microseconds, 1)
    repeat(3, steps.run)
    assert a[0] == 900 and gpu.longest_shared() < SAFE


def test_a_quick_recording_is_replayed_without_its_steps(gpu, kernel, a):
    with spv.record() as steps:
        for n in range(300):
            kernel[1](a, n % 9, 1)
    for _ in range(4):
        steps.run(), gpu.device.wait()
    start = gpu.now
    steps.run()
    assert gpu.now - start < 3e-5 and a[0] == 1500


def test_slow_transfers_are_divided(gpu, monkeypatch):
    monkeypatch.setattr(transfers, "MAX_COMMAND_BYTES", 200_000)
    values = np.arange(125_001, dtype=np.uint32)
    x, y, gpu.seconds_per_byte = spv.to_device(values), spv.zeros(125_001, np.uint32), 1e-7
    y[:] = x
    assert y[0] == 0
    gpu.submissions.clear()
    for _ in range(20):
        y[:] = x
    assert max(map(sum, gpu.submissions)) < SAFE
    np.testing.assert_array_equal(y, values)
    gpu.device.clear(y._allocation.memory, y.nbytes - 4)
    assert y.numpy().nonzero()[0].tolist() == [125_000]
    assert max(map(max, filter(None, gpu.submissions))) == pytest.approx(0.02)


def test_long_runs_of_a_view_are_copied_in_parts(gpu, monkeypatch):
    monkeypatch.setattr(transfers, "MAX_COMMAND_BYTES", 64)
    values = np.arange(math.prod(shape := (5, 50)), dtype=np.uint32).reshape(shape)
    for view in (np.s_[:, 3:44], np.s_[::-1, 2:7]):
        np.testing.assert_array_equal(spv.to_device(values)[view], values[view])
