"""Finalizers and signal handlers use the device in the middle of spvbuild's own code."""

import contextlib
import gc
import signal
import sys
import sysconfig
import weakref

import numpy as np
import pytest

import spvbuild as spv
from tests.runtime import weak
from tests.support.projects import shader

f32, u32 = np.float32, np.uint32


@pytest.fixture(scope="module")
def poke(build):
    return build(shader("a[a[0]] += 1;", size="1"))[1]


@pytest.fixture(params=["as it is", "unmappable", "simulator"])
def device(request):
    chosen = spv.devices()[-1] if request.param == "simulator" else request.param
    with weak.in_use(chosen):
        yield


@contextlib.contextmanager
def at_each_new_line(interrupt):
    """Calls `interrupt` where a line of the runtime is first reached from a given caller."""
    seen = set()

    def trace(frame, event, _):
        if "spvbuild/runtime" not in frame.f_code.co_filename.replace("\\", "/"):
            return None
        if (place := (frame.f_code, frame.f_lineno, frame.f_back.f_code)) not in seen:
            seen.add(place)
            interrupt()
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        yield seen
    finally:
        sys.settrace(before)


class Counter:
    """Each call does the next kind of work on arrays of its own, and checks it."""

    def __init__(self, saxpy):
        self.add, self.calls = saxpy[8], 0
        self.ones, self.total = spv.to_device(np.ones(8, f32)), spv.zeros(8)

    def __call__(self, *_):
        self.calls += 1
        self.add(self.ones, self.total, 1)
        if self.calls % 3 == 1:
            assert self.total[0] == self.calls
        elif self.calls % 3 == 2:
            self.add(spv.to_device(np.full(8, self.calls, f32)), fresh := np.zeros(8, f32), 2)
            assert fresh[7] == 2 * self.calls


def everything(saxpy, poke):
    x, y, on_host = spv.to_device(np.arange(70, dtype=f32)), spv.zeros(140), np.zeros(70, f32)
    for a in (1, 2, 3):
        saxpy[70](x, y[:70], a)
    saxpy[70](x, y[70:], 4), saxpy[70](y[::2], on_host, 1)
    with spv.record() as steps:
        saxpy[70](x, y[:70], 5), saxpy[70](x, y[:70], 6)
    steps.run()
    assert spv.device_time(steps.run) > 0
    y[0] = 9
    with pytest.raises(spv.OutOfBounds, match=r"a\[5\]"):
        poke(spv.to_device(np.array([5], u32))), spv.synchronize()
    count = np.arange(70)
    np.testing.assert_array_equal(on_host, [*6 * count[::2], *4 * count[::2]])
    np.testing.assert_array_equal(y.copy(), [9, *28 * count[1:], *4 * count])


def test_a_finalizer_may_use_the_device_at_any_line(saxpy, poke, device):
    class Dropped:
        def __del__(self):
            try:
                counter()
            except BaseException as error:
                failures.append(error)

    counter, failures = Counter(saxpy), []
    everything(saxpy, poke), counter(), counter()  # No import or compiler is interrupted.
    with at_each_new_line(Dropped) as places:
        everything(saxpy, poke)
    assert not failures and counter.total[0] == len(places) + 2 > 500


@pytest.mark.skipif(
    bool(sysconfig.get_config_var("Py_GIL_DISABLED")), reason="it collects only as the heap grows"
)
def test_the_collector_may_call_back_at_any_allocation(saxpy, poke, device):
    class Cycle:
        def __init__(self):
            self.cycle = self
            weakref.finalize(self, again)

    def again():
        counter(), spv.synchronize()
        if counter.calls < 300:
            Cycle()

    counter, threshold = Counter(saxpy), gc.get_threshold()
    everything(saxpy, poke), counter(), counter(), Cycle()
    gc.set_threshold(3)
    try:
        while counter.calls < 300:
            everything(saxpy, poke)
    finally:
        gc.set_threshold(*threshold)
    assert counter.total[0] == 300


@pytest.mark.skipif(not hasattr(signal, "SIGUSR1"), reason="needs a signal for users")
@pytest.mark.vulkan
def test_a_signal_handler_may_launch_on_the_array_of_the_interrupted_launch(saxpy):
    counter = Counter(saxpy)
    add, ones, total = counter.add, counter.ones, counter.total
    before = signal.signal(signal.SIGUSR1, lambda *_: add(ones, total, 1))
    add(ones, total, 0)
    with at_each_new_line(lambda: signal.raise_signal(signal.SIGUSR1)) as places:
        add(ones, total, 1000), add(ones, total, 2000)
        with spv.record() as steps:
            add(ones, total, 4000)
        steps.run()
    signal.signal(signal.SIGUSR1, before)
    assert total[0] == 7000 + len(places)


@pytest.mark.parametrize("kind", ["host", "strided", "simulated"])
def test_a_write_that_the_interrupted_launch_would_undo_raises(saxpy, kind):
    with weak.in_use(spv.devices()[-1] if kind == "simulated" else "as it is"):
        outs = {"host": np.zeros(8, f32), "strided": spv.zeros(16)[::2], "simulated": spv.zeros(8)}
        ones, out, outcomes = spv.to_device(np.ones(8, f32)), outs[kind], []

    def add():
        try:
            saxpy[8](ones, out, 1)
            outcomes.append("added")
        except spv.Error as error:
            outcomes.append(str(error)[:31])

    add()
    with at_each_new_line(add):
        saxpy[8](ones, out, 1000)
    assert {*outcomes} == {"added", "a finalizer or a signal handler"}
    assert out[0] == 1000 + outcomes.count("added")


def test_a_replay_that_the_interrupted_launch_would_undo_raises(saxpy):
    ones, out, outcomes = spv.to_device(np.ones(8, f32)), spv.zeros(16), []
    with spv.record() as steps:
        saxpy[8](ones, out[:8], 1)

    def replay():
        try:
            outcomes.append(steps.run())
        except spv.Error as error:
            outcomes.append(str(error)[:31])

    saxpy[8](ones, out[::2], 0), replay()
    with at_each_new_line(replay):
        saxpy[8](ones, out[::2], 1000)
    assert {*outcomes} == {None, "a finalizer or a signal handler"}
    assert out[0] == 1000 + outcomes.count(None)


def test_a_wait_in_a_finalizer_leaves_the_fault_to_the_thread(poke):
    class Waits:
        def __del__(self):
            spv.synchronize()

    poke(a := spv.to_device(np.array([5], u32)))
    Waits()
    with pytest.raises(spv.OutOfBounds):
        a.numpy()
