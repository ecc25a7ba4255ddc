"""The tuner, on a device with made-up times, and then on the real one."""

import contextlib
import itertools
import os
import sys
import threading

import numpy as np
import pytest

import spvbuild as spv
from spvbuild import Array, Array2D, f32
from spvbuild.runtime.launch import tuning
from tests.support import tools
from tests.support.timed_device import TimedDevice, product

TIMES = {"tile-64": 0.004, "plain": 0.05, None: 0.01}
SIDE, LAUNCHES = 256, 300
IN_A_NEW_PROCESS = f"""
from tests.runtime.test_tuning import *
device, launcher, arguments = prepared(TimedDevice({TIMES}))
launcher(*arguments)
print(*device.ran(), device.measured)
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SPVBUILD_CACHE", str(tmp_path))
    monkeypatch.delenv("SPVBUILD_TUNE")
    yield tmp_path
    spv.use_device(0)


def prepared(device, side=SIDE, make=product):
    spv.use_device(device)
    device.learn_names(*make(side))
    return device, *make(side)


def launch_often(launcher, arguments, count=LAUNCHES):
    for _ in range(count):
        launcher(*arguments)
        for thread in threading.enumerate():
            if thread.name == "spvbuild tuner":
                thread.join()


@pytest.mark.parametrize("best", ["tile-32", "tile-64", "tile-128", "plain"])
def test_tuning_finds_the_fastest_and_runs_nothing_twice(best):
    device, launcher, arguments = prepared(TimedDevice({best: 0.004, None: 0.006}))
    first = launcher.schedules(*arguments)[0]
    assert launcher.plan(*arguments).is_tuning
    launch_often(launcher, arguments)
    assert not launcher.plan(*arguments).is_tuning
    assert len(device.ran()) == LAUNCHES
    assert device.ran()[:10] == [first] * 10
    assert device.ran()[-100:] == [best] * 100
    assert launcher.plan(*arguments).schedule == best
    assert launcher.schedules(*arguments)[0] == first
    assert not any(name.startswith("cpu") for name in device.ran())


def test_a_much_slower_schedule_gets_few_trials():
    device, launcher, arguments = prepared(TimedDevice(TIMES))
    launch_often(launcher, arguments)
    assert 0 < device.ran().count("plain") <= 2


def test_tuning_remembers_across_processes_for_that_device_and_those_shapes():
    _, launcher, arguments = prepared(TimedDevice(TIMES))
    first = launcher.schedules(*arguments)[0]
    launch_often(launcher, arguments)
    assert tools.python(IN_A_NEW_PROCESS, cwd=tools.ROOT) == "tile-64 0"
    for device, side, expected in [
        (TimedDevice(TIMES), SIDE - 8, "tile-64"),
        (TimedDevice(TIMES), SIDE // 2, first),
        (TimedDevice(TIMES, "another"), SIDE, first),
    ]:
        _, launcher, arguments = prepared(device, side)
        assert launcher.plan(*arguments).schedule == expected


@pytest.mark.parametrize("damage", [b"", b"\xff\x00junk", b"0\ntile-128", None])
def test_tuning_survives_a_damaged_cache(cache, damage):
    launch_often(*prepared(TimedDevice(TIMES))[1:])
    (entry,) = (e for e in cache.glob("*/*") if e.read_bytes().endswith(b"\ntile-64"))
    if damage is None:
        entry.unlink()
        entry.mkdir()
    else:
        entry.write_bytes(damage)
    device, launcher, arguments = prepared(TimedDevice(TIMES))
    launch_often(launcher, arguments)
    assert (device.ran()[0], device.ran()[-1]) == (launcher.schedules(*arguments)[0], "tile-64")


@pytest.mark.parametrize(
    ("side", "variable"),
    [(64, {}), (SIDE, {"SPVBUILD_TUNE": "0"}), (SIDE, {"SPVBUILD_TILING": "off"})],
)
def test_a_small_or_pinned_launch_is_never_timed(side, variable, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ | variable)
    device, launcher, arguments = prepared(TimedDevice(TIMES), side)
    launch_often(launcher, arguments)
    assert (len(set(device.ran())), len(device.compiled), device.measured) == (1, 1, 0)


def test_nothing_is_compiled_until_enough_time_has_been_used_to_repay_it():
    device, launcher, arguments = prepared(TimedDevice({None: tuning.COMPILE_SECONDS / 1000}))
    launch_often(launcher, arguments, 990)
    assert len(device.compiled) == 1
    launch_often(launcher, arguments, 20)
    assert len(device.compiled) > 1


def test_no_launch_waits_for_a_compiler():
    device, launcher, arguments = prepared(TimedDevice(TIMES))
    launcher(*arguments)
    may_compile, compile = threading.Event(), device.compile
    device.compile = lambda shader: may_compile.wait(60) and compile(shader)
    for _ in range(LAUNCHES):
        launcher(*arguments)
    assert (len(set(device.ran())), len(device.compiled)) == (1, 1)
    may_compile.set()
    launch_often(launcher, arguments)
    assert device.ran()[-1] == "tile-64"


def test_a_recording_takes_the_best_that_is_known():
    device, launcher, arguments = prepared(TimedDevice(TIMES))
    launch_often(launcher, arguments)
    with spv.record() as steps:
        launcher(*arguments)
    steps.run()
    assert device.ran()[LAUNCHES:] == ["tile-64"]


def test_schedules_that_round_differently_never_compete():
    def sums(side):
        @spv.kernel
        def row_sums(a: Array2D[f32], out: Array[f32]) -> None:
            out[spv.global_id.x] = a[spv.global_id.x].sum()

        return row_sums[side], [spv.zeros((side, 512), f32), spv.zeros(side, f32)]

    times = {"rows": 0.009, "rows-in-registers": 0.01, None: 0.001}
    device, launcher, arguments = prepared(TimedDevice(times), 4096, sums)
    launch_often(launcher, arguments)
    assert (set(device.ran()), device.ran()[-1]) == ({"rows", "rows-in-registers"}, "rows")


@pytest.mark.parametrize("on_host", [False, True])
def test_on_the_real_device_every_launch_counts_once_while_it_tunes(monkeypatch, on_host):
    @spv.kernel
    def add_product(a: Array2D[f32], c: Array2D[f32]) -> None:
        x, y = spv.global_id.xy
        for k in range(a.shape[1]):
            c[y, x] += a[y, k] * a[k, x]

    monkeypatch.setattr(tuning, "COMPILE_SECONDS", 0)
    device, times = spv.use_device(0), []
    measure = device.measure
    monkeypatch.setattr(device, "measure", lambda step: times.append(measure(step)) or times[-1])
    a, c = np.ones((128, 128), f32), np.zeros((128, 128), f32)
    a, c = (a, c) if on_host else map(spv.to_device, (a, c))
    for _ in range(40):
        launch_often(add_product[128, 128], (a, c), 1)
        spv.synchronize()
    assert (np.asarray(c) == 40 * 128).all()
    assert len(times) > 2
    assert all(0 < each.seconds() < 60 for each in times)


def test_a_ctrl_c_at_any_call_in_a_search_does_not_stop_it():
    def interrupt(frame, event, _):
        if frame.f_code is tuning._Search.launch.__code__ and next(events) == position:
            raise KeyboardInterrupt

    device, launcher, arguments = prepared(TimedDevice(TIMES))
    for position in range(8):  # noqa: B007
        events = itertools.count()
        with contextlib.suppress(KeyboardInterrupt):
            try:
                sys.setprofile(interrupt), launcher(*arguments)
            finally:
                sys.setprofile(None)
    launch_often(launcher, arguments)
    assert not launcher.plan(*arguments).is_tuning and device.ran()[-1] == "tile-64"
