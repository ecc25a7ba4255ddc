"""A driver that is slow, lost or out of memory. Mesa is none of them, so its calls are replaced."""

import _thread
import gc
import signal
import threading

import numpy as np
import pytest
import vulkan as vk

import spvbuild as spv
from spvbuild.runtime.vulkan import batch
from spvbuild.runtime.vulkan import queue as queue_module
from tests.runtime import weak
from tests.support.projects import shader

f32 = np.float32
TIMEOUT = 20


class Driver:
    """Stands for `vulkan.lib` in the queue. While it is not `ready`, no batch seems to finish."""

    def __init__(self):
        self.ready, self.is_waited_for, self.failure = threading.Event(), threading.Event(), 0

    def __getattr__(self, name):
        return getattr(vk.lib, name)

    def vkGetFenceStatus(self, *arguments):
        return vk.lib.vkGetFenceStatus(*arguments) if self.ready.is_set() else vk.VK_NOT_READY

    def vkGetEventStatus(self, *arguments):
        if not self.ready.is_set():
            return vk.VK_EVENT_RESET
        return self.failure or vk.lib.vkGetEventStatus(*arguments)

    def vkWaitForFences(self, *arguments):
        if threading.current_thread().name != "spvbuild flush":  # It waits when it likes.
            self.is_waited_for.set()
        if not self.ready.wait(0.01):
            return vk.VK_TIMEOUT
        return vk.lib.vkWaitForFences(*arguments) or self.failure


@pytest.fixture(params=[(), ("unmappable", "no features")], ids=["mapped", "staged"])
def own_device(request):
    """It is not among `spv.devices()`, so nothing else waits for it."""
    device = spv.use_device(weak.new_device(*request.param))
    yield device
    spv.use_device(0)


@pytest.fixture
def driver(monkeypatch, own_device):
    monkeypatch.setattr(queue_module, "lib", driver := Driver())
    yield driver
    driver.ready.set()


def until(condition):
    return any(condition() or threading.Event().wait(0.005) for _ in range(200 * TIMEOUT))


def test_held_back_launches_are_submitted_without_a_wait(saxpy, own_device, driver):
    x, y, queue = spv.zeros(8), spv.zeros(8), own_device.logical.queue
    for _ in range(3):
        saxpy[8](x, y, 1)
    assert until(lambda: queue.encoder.count == 0) and queue.finished == 0


def test_a_long_queue_holds_its_thread_back(saxpy, own_device, driver):
    x, y, made = spv.to_device(np.ones(8, f32)), spv.zeros(8), []
    thread = threading.Thread(target=lambda: [made.append(saxpy[8](x, y, 1)) for _ in range(3000)])
    thread.start()
    assert until(lambda: own_device.logical.queue.open_batch > 5)
    thread.join(0.1)
    assert len(made) < 1600
    driver.ready.set(), thread.join()
    assert y[0] == 3000


def test_a_thread_that_waits_holds_no_other_back(saxpy, own_device, driver):
    x, y = spv.to_device(np.ones(8, f32)), spv.zeros(8)
    saxpy[8](x, y, 1)
    waiter = threading.Thread(target=y.numpy)
    waiter.start()
    assert driver.is_waited_for.wait(TIMEOUT)
    other = threading.Thread(target=lambda: saxpy[8](spv.to_device(np.ones(9999, f32)), y, 2))
    other.start(), other.join(TIMEOUT)
    assert waiter.is_alive() and not other.is_alive()
    driver.ready.set(), waiter.join()
    assert y[0] == 3


def test_a_recording_that_is_collected_as_it_runs_keeps_its_descriptors(saxpy, own_device, driver):
    x, y, other = spv.to_device(np.ones(8, f32)), spv.zeros(8), spv.zeros(8)
    with spv.record() as steps:
        saxpy[8](x, y, 1)
    driver.ready.set(), y.copy(), own_device.wait(), driver.ready.clear()
    steps.run()
    steps.cycle = steps
    del steps
    gc.collect()
    saxpy[8](x, other, 2)
    driver.ready.set()
    assert (y[0], other[0]) == (1, 2)


def interrupt_a_wait(driver):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job has none.
    threading.Thread(
        target=lambda: driver.is_waited_for.wait() and _thread.interrupt_main()
    ).start()
    with pytest.raises(KeyboardInterrupt):
        spv.synchronize()
    driver.ready.set(), signal.signal(signal.SIGINT, before)


def test_ctrl_c_ends_a_wait_and_loses_no_fault(build, own_device, driver):
    kernel, a = build(shader("a[a[0]] = 7;", size="1")), spv.to_device(np.array([1, 0], "u4"))
    kernel[1](a), a.__setitem__(0, 9), kernel[1](a)
    interrupt_a_wait(driver)
    with pytest.raises(spv.OutOfBounds, match=r"a\[9\]"):
        spv.synchronize()
    assert a.numpy().tolist() == [9, 7]


def test_ctrl_c_in_the_wait_for_a_later_launch_loses_no_fault(build, own_device, driver):
    kernel = build(shader("a[a[0]] = 7;", size="1"))
    bad, good = (spv.to_device(np.array([index, 0], "u4")) for index in (9, 1))
    driver.ready.set(), kernel[1](bad), own_device.wait()
    driver.ready.clear(), driver.is_waited_for.clear(), kernel[1](good)
    interrupt_a_wait(driver)
    with pytest.raises(spv.OutOfBounds, match=r"a\[9\]"):
        spv.synchronize()


def test_a_lost_device_names_the_kernel_and_then_fails_at_once(saxpy, own_device, driver):
    x, y = spv.zeros(8), spv.zeros(8)
    saxpy[8](x, y, 1)
    with spv.record() as steps:
        saxpy[8](x, y, 1)
    driver.failure = vk.VK_ERROR_DEVICE_LOST
    driver.ready.set()
    actions = [y.numpy, own_device.wait, steps.run, x.copy, lambda: spv.empty(1)]
    for action in [*actions, lambda: saxpy[8](x, y, 1), lambda: x.__setitem__(0, 1)]:
        with pytest.raises(
            spv.Error, match=f"while running {saxpy.name}: VK_ERROR_DEVICE_LOST .*watchdog"
        ):
            action()
        driver.is_waited_for.clear()
    assert not driver.is_waited_for.is_set()
    driver.failure = 0
    spv.use_device(0)
    assert spv.zeros(1)[0] == 0


@pytest.mark.parametrize(
    "call",
    ["vkAllocateMemory", "vkCreateBuffer", "vkAllocateDescriptorSets", "vkCreateComputePipelines"],
)
@pytest.mark.parametrize(
    "own_device", [("no features",), ("unmappable", "no features")], indirect=True
)
def test_after_running_out_of_memory_later_calls_work(saxpy, own_device, monkeypatch, call):
    def fail(*_):
        raise vk.VkErrorOutOfDeviceMemory

    x, y = np.ones(8, f32), np.zeros(8, f32)
    with monkeypatch.context() as patch, pytest.raises(spv.Error, match="OutOfDeviceMemory"):
        patch.setattr(vk, call, fail)
        saxpy[8](x, y, 1)
    saxpy[8](x, y, 2)
    assert y.tolist() == [2] * 8


class Crowded:
    """Stands for `vulkan.lib` in a batch. It has no memory for the next `failures` submissions."""

    failures = 0

    def __getattr__(self, name):
        return getattr(vk.lib, name)

    def vkQueueSubmit(self, *arguments):
        if self.failures:
            self.failures -= 1
            return vk.VK_ERROR_OUT_OF_DEVICE_MEMORY
        return vk.lib.vkQueueSubmit(*arguments)


@pytest.fixture
def crowded(monkeypatch, own_device):
    monkeypatch.setattr(batch, "lib", driver := Crowded())
    return driver


def test_idle_memory_is_given_up_for_a_submission(saxpy, own_device, crowded):
    x, y, pool = spv.to_device(np.ones(8, f32)), spv.zeros(8), own_device.logical.pool
    spv.empty(1 << 20), own_device.wait()
    crowded.failures = 1
    saxpy[8](x, y, 1)
    assert y[0] == 1 and max(block.size for block in pool.blocks()) < 1 << 20


def test_work_that_finds_no_memory_stays_queued_and_runs_once(saxpy, own_device, crowded):
    x, y = spv.to_device(np.ones(8, f32)), spv.zeros(8)
    own_device.wait()
    crowded.failures = 1 << 30
    for n in range(5):
        saxpy[8](x, y, n)
    for wait in (own_device.wait, y.numpy):
        with pytest.raises(spv.Error, match=r"OUT_OF_DEVICE_MEMORY\. All of it stays queued"):
            wait()
    crowded.failures = 0
    assert y[0] == 10


def test_an_integrated_gpu_goes_on_past_its_own_small_heap(monkeypatch):
    device, allocate, asked = weak.new_device("unmappable"), vk.vkAllocateMemory, []

    def full_at_first(*arguments):
        asked.append(arguments)
        if len(asked) % 3:  # The local heap is asked twice, and then the other.
            raise vk.VkErrorOutOfDeviceMemory
        return allocate(*arguments)

    device.physical.kind = "integrated"
    with weak.in_use(device):
        with monkeypatch.context() as patch:
            patch.setattr(vk, "vkAllocateMemory", full_at_first)
            array = spv.zeros(8)
        assert not array.numpy().any()


@pytest.mark.mesa  # Staging would take allocations too.
def test_idle_memory_is_given_up_before_the_allocations_run_out():
    with weak.in_use(weak.new_device(maxMemoryAllocationCount=3)):
        for kilobytes in range(100, 2000, 150):
            assert spv.zeros(kilobytes << 8)[-1] == 0
        kept = [spv.empty(1 << 20) for _ in range(3)]
        with pytest.raises(spv.Error, match="no memory for 8388608 more bytes"):
            spv.empty(2 << 20)
        kept.pop()
        assert spv.zeros(2 << 20)[-1] == 0
