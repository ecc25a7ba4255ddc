"""Groups commands into numbered batches, submits them, and waits for them.

A batch is open, closed, submitted, completed and then finished, in the order of its number. It is
completed when the host may read its results, and finished when its fence is signalled. Each change
of state is one assignment, and driver calls that must not be repeated are `CallOnce`. So after a
Ctrl-C the next call goes on from where this one stopped.

Python also runs finalizers and signal handlers in the middle of any code, and they may use the
device. `reentrant` notices that, and `Queue.interrupt` runs such a call to its end at once.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from time import perf_counter, sleep
from typing import Any, NoReturn, TypeVar, cast

from spvbuild.errors import DeviceError
from spvbuild.runtime.device.finalizers import reentrant_lock
from spvbuild.runtime.device.streams import Stream, current_stream
from spvbuild.runtime.vulkan.api import failure, lib, vk, vulkan_errors
from spvbuild.runtime.vulkan.batch import Batch, CallOnce, Encoder
from spvbuild.runtime.vulkan.costs import BUDGET, Cost, update_estimates
from spvbuild.runtime.vulkan.shared_memory import SharedMemory

MAX_BATCH_COMMANDS = 256
MAX_COMMANDS_IN_FLIGHT = 4 * MAX_BATCH_COMMANDS
MAX_BATCHES_IN_FLIGHT = 64
FLUSH_DELAY = 0.001
"""The seconds for which launches may be held back, to be submitted together."""
_FEW_COMMANDS = 16
_FEW_BATCHES = 4
_WAIT_SLICE_NS = 50_000_000  # Python sees Ctrl-C only between calls.
POLL_SECONDS = 300e-6
"""How long a wait polls an event. After that, the fence's delay of about 30 µs matters little."""
_MIN_TIMED_SECONDS = 250e-6
"""A batch that is estimated and found to take less shows little but latency."""
_OUT_OF_MEMORY = (vk.VK_ERROR_OUT_OF_DEVICE_MEMORY, vk.VK_ERROR_OUT_OF_HOST_MEMORY)
_SET, _RESET = vk.VK_EVENT_SET, vk.VK_EVENT_RESET
_Method = TypeVar("_Method", bound=Callable[..., Any])


def reentrant(method: _Method) -> _Method:
    """Mark a method as an entry to the `queue` of its object, which a finalizer may call too."""

    @wraps(method)
    def enter(self: Any, *args: Any, **kwargs: Any) -> Any:
        queue, stream = self.queue, current_stream()
        if not stream.is_in_device:
            if not queue.flush_thread.is_running:
                queue.flush_thread.start()
            try:
                stream.is_in_device = True
                return method(self, *args, **kwargs)
            finally:
                stream.is_in_device = False
        if queue.reserved_for is not stream:
            return queue.interrupt(partial(method, self, *args, **kwargs))
        try:
            queue.reserved_for = None
            return method(self, *args, **kwargs)
        finally:
            queue.reserved_for = stream

    return cast(_Method, enter)


class FlushThread:
    """Submits launches that were held back, if their own thread goes on to other things."""

    def __init__(self, queue: Queue) -> None:
        self.queue, self.is_running, self._is_stopped = queue, False, False
        self._asleep, self._working = threading.Lock(), threading.Lock()
        self._asleep.acquire()  # Each release wakes the thread once.

    def start(self) -> None:
        """Start the thread. A finalizer may run on it before this returns, so hold no lock."""
        if not self._is_stopped:
            try:
                threading.Thread(target=self._run, name="spvbuild flush", daemon=True).start()
                self.is_running = True  # If a Ctrl-C gets here first, a second thread is harmless.
            except RuntimeError:  # The process is ending, or may have no more threads.
                self._is_stopped = True

    def wake(self) -> bool:
        """Return whether the open batch will be submitted soon. Hold the queue's lock."""
        if self._asleep.locked():
            self._asleep.release()
        return self.is_running and not self._is_stopped

    def stop(self) -> None:
        """Wait until the thread has left the driver for good."""
        with self._working:
            self._is_stopped = True

    def _run(self) -> None:
        current_stream().is_in_device = True  # For finalizers that run on this thread.
        while self._asleep.acquire():
            number = self.queue.open_batch
            sleep(FLUSH_DELAY)  # A thread that launches on, or waits, submits it by then.
            with self._working, suppress(DeviceError):  # The queue tells its next user.
                if self._is_stopped:
                    return
                self.queue.flush(number)


class _ClosedLock:
    """Takes the place of the lock of a closed queue, so that launches need no test for that."""

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def __enter__(self) -> NoReturn:
        raise DeviceError(self._reason)

    def __exit__(self, *_: object) -> None:
        pass


class Queue:
    """A device's compute queue. One batch is always open, and each ends with a full barrier.

    Hold `lock` to record or submit. Release it before `launched`, `recorded` and `wait`, which may
    block.
    """

    def __init__(
        self, device: Any, family: int, name: str, has_events: bool, make_room: Callable[[], None]
    ) -> None:
        """`make_room` gives idle memory back to the device."""
        self._device, self._family, self._name, self._make_room = device, family, name, make_room
        self._has_events, self.lock = has_events, reentrant_lock()
        self.reserved_for: Stream | None = None
        """The stream that holds the lock between two commands, only to keep other threads out."""
        self.flush_thread = FlushThread(self)
        self.shared = SharedMemory()
        self._batches: dict[int, Batch] = {}
        """The unfinished batches, by number."""
        self._spare: list[Batch] = []
        self._round_trip: list[CallOnce] = []
        """The calls of the latest `_run_in_place`."""
        self.finished = self.completed = self._submitted = self._waited_for = 0
        """The numbers of the last batches to be finished, completed, submitted and waited for."""
        self._commands_closed, self._closed_at, self._is_exiting = 0, 0.0, False
        self._unfinished_at = self._finished_at = 0.0
        """The device got through the finished batches between these two times."""
        self.encoder = Encoder(self._begin(1), 1, 1)
        """Where commands go. Submitting replaces it."""

    @property
    def open_batch(self) -> int:
        """The number of the open batch."""
        return self.encoder.number

    def close(self, reason: str) -> None:
        """Make every later use raise a `DeviceError` at once."""
        self.lock = _ClosedLock(reason)

    def charge(self, cost: Cost) -> None:
        """Add the next command's cost, in a new batch if the open one would take too long."""
        if self.encoder.costs and self.encoder.seconds + cost.seconds > BUDGET:
            self._try_submit()
        self.encoder.seconds += cost.seconds
        self.encoder.costs.append(cost)

    def launched(self) -> None:
        """Submit the open batch now if it is full or the device is idle, and otherwise soon."""
        with self.lock:
            encoder = self.encoder
            if encoder.count < encoder.check_at or encoder.depth:
                return
            self._poll()
            is_full = encoder.count >= MAX_BATCH_COMMANDS or encoder.seconds >= BUDGET
            if is_full or self._is_idle() or not self._submit_soon():
                self._try_submit()
            elif not self.shared:
                encoder.check_at = MAX_BATCH_COMMANDS
        if self.shared and self.shared.is_used_after(self.completed):
            self.wait()
        if len(self._batches) > _FEW_BATCHES or self._is_exiting:
            self._limit_work_in_flight()

    def recorded(self) -> None:
        """Follow a command that is not a launch, so that the queue's memory stays bounded."""
        is_full = self.encoder.count >= MAX_BATCH_COMMANDS
        if is_full or len(self._batches) > MAX_BATCHES_IN_FLIGHT or self.shared:
            self.launched()

    def flush(self, number: int) -> None:
        """Submit a batch if it is still open, once the device has little else to do."""
        with self.lock:
            if self.open_batch != number:
                return
            last = min(number - _FEW_BATCHES, self._submitted)
        self.wait_for_fences(last)
        with self.lock:
            if self.open_batch == number:
                self.submit()

    def submit(self) -> None:
        """Submit all recorded commands. Hold the lock."""
        if result := self._try_submit():
            self._raise_no_room(result)

    def wait(self, batch: int | None = None) -> None:
        """Wait until a batch is finished, or by default all that has been queued so far."""
        self.wait_for_fences(self._submit_for_wait(batch))

    def wait_for_results(self, batch: int | None = None) -> None:
        """Wait until the host may use the memory of a batch, or of all that has been queued.

        The batch's objects may still be in use by the driver, and must not be destroyed.
        """
        if (number := self._submit_for_wait(batch)) > self.completed:
            if self._has_events:
                if number - 1 > self.completed:
                    self.wait_for_fences(number - 1)
                self._poll_event(number)
            if number > self.completed:
                self.wait_for_fences(number)

    def wait_for_fences(self, last: int) -> None:
        """Wait until the batches up to one that has been submitted are finished."""
        while (number := self.finished + 1) <= last:
            if (batch := self._batches.get(number)) is None:
                continue  # Another thread has just finished it.
            waiter = object()
            try:
                batch.waiters.add(waiter)
                if self._batches.get(number) is batch:
                    self._retire(batch, number, self._wait_for_fence(batch, number))
            finally:
                batch.waiters.discard(waiter)

    def reserve(self, calls: Callable[[], None]) -> None:
        """Make calls to the device that interrupt nothing. Hold the lock, between two commands."""
        try:
            self.reserved_for = current_stream()
            calls()
        finally:
            self.reserved_for = None

    def interrupt(self, call: Callable[[], Any]) -> Any:
        """Make a call from the middle of another, which may have recorded half of a command.

        The call has its own encoder, and its own pools of memory and descriptor sets. Its commands
        have run when it returns, so the interrupted call goes on as if they had never been there.
        """
        with self.lock:
            outer = self.encoder
            try:
                self.encoder = Encoder(outer.batch, outer.number, outer.epoch, outer.depth + 1)
                self._complete_round_trip()
                if result := self._submit_closed():
                    self._raise_no_room(result)
                return call()
            finally:
                try:
                    self._resume(outer)
                except BaseException:  # The interrupted call goes on even after a Ctrl-C here.
                    self._resume(outer)
                    raise

    def prepare_for_exit(self) -> None:
        """Wait, and make later launches wait too: the driver must be idle when it is unloaded."""
        stream = current_stream()
        with suppress(DeviceError):
            try:
                stream.is_in_device = True
                with self.lock:
                    self._is_exiting = True
                self.flush_thread.stop()
                self.wait()
            finally:
                stream.is_in_device = False

    def _submit_for_wait(self, batch: int | None) -> int:
        """Return the number of the submitted batch to wait for, or 0 if the wait is over."""
        with self.lock:
            if self.encoder.depth:
                if batch is None or batch > self.finished:
                    if self._submitted > self.finished:  # This part a Ctrl-C can stop.
                        self._wait_for_fence(self._batches[self._submitted], self._submitted)
                    self._run_in_place()
                return 0
            if batch is None or batch > self._submitted:
                self.submit()
                batch = self._submitted
            if batch > self._waited_for:
                self._waited_for = batch
        return batch

    def _try_submit(self) -> int:
        """Close the open batch and submit it. Without memory for that, return the `VkResult`."""
        encoder = self.encoder
        if encoder.depth:
            self._run_in_place()
        elif encoder.count:
            if self.shared:
                self._wait_for_other_libraries()
            batch, number = encoder.batch, encoder.number + 1
            batch.count, batch.costs, batch.seconds = encoder.count, encoder.costs, encoder.seconds
            batch.commands_before = self._commands_closed
            batch.submitted_at = self._closed_at = perf_counter()
            batch.final_barrier()
            self.encoder = Encoder(self._begin(number), number, encoder.epoch + 1)
            self._commands_closed += encoder.count
        return self._submit_closed()

    def _wait_for_other_libraries(self) -> None:
        """Wait for their work on the shared memory that the open batch uses."""
        self.shared.wait_for_others(lambda memory: memory.batch == self.open_batch)

    def _submit_closed(self) -> int:
        """Submit the closed batches in order. Without memory for one, return the `VkResult`."""
        while (number := self._submitted + 1) < self.encoder.number:
            batch = self._batches[number]
            if batch.set_event:
                batch.set_event.result()
            if result := batch.end.result():
                self._fail(result)
            if batch.submit.result() in _OUT_OF_MEMORY and not self.encoder.depth:
                self.wait_for_fences(number - 1)
                self._make_room()
                batch.submitted_at = perf_counter()
                batch.submit = batch.submission()  # A failed submission has changed nothing.
            if (result := batch.submit.result()) in _OUT_OF_MEMORY:
                return result
            if result:
                self._fail(result)
            self._submitted = number
        return 0

    def _begin(self, number: int) -> Batch:
        """Return a batch that is ready to be opened under that number."""
        for batch in reversed(self._spare):
            if not batch.waiters:
                self._spare.remove(batch)
                break
        else:
            with vulkan_errors(f"{self._name} cannot make a command buffer"):
                batch = Batch(self._device, self._family, self._has_events)
        if result := batch.begin():
            self._fail(result)
        batch.costs, self._batches[number] = [], batch
        return batch

    def _run_in_place(self) -> None:
        """Run the open batch to its end, and leave it open and empty, under the same number.

        An interrupted call can so go on with the command buffer that it has in hand.
        """
        if self.shared:
            self._wait_for_other_libraries()
        encoder = self.encoder
        encoder.batch.final_barrier()
        self._round_trip = encoder.batch.round_trip()
        self.encoder = Encoder(encoder.batch, encoder.number, encoder.epoch, encoder.depth)
        self._complete_round_trip()

    def _complete_round_trip(self) -> None:
        for call in self._round_trip:
            if result := call.result():
                self._round_trip = []
                self.encoder.batch.begin()  # For the interrupted call to record into.
                self._fail(result)

    def _resume(self, outer: Encoder) -> None:
        """End an interrupt. It may be called again if it is cut short."""
        self._complete_round_trip()
        if self.encoder is not outer and self.encoder.count:
            self._run_in_place()
        self.encoder = outer
        if state := outer.state:
            state[0].bind_again(outer, state[1])

    def _poll_event(self, number: int) -> None:
        """Complete a batch if its event is set soon. Its fence tells of a lost device."""
        if (batch := self._batches.get(number)) is None:
            return
        waiter, start = object(), perf_counter()
        try:
            batch.waiters.add(waiter)
            if self._batches.get(number) is batch:
                status, device, event = lib.vkGetEventStatus, self._device, batch.event
                while (found := status(device, event)) == _RESET:
                    if perf_counter() - start > POLL_SECONDS:
                        return
                if found == _SET:
                    with self.lock:
                        self._complete(batch, number, 0.0)
        finally:
            batch.waiters.discard(waiter)

    def _wait_for_fence(self, batch: Batch, number: int) -> float:
        """Return the seconds waited. A first look without a wait bounds the next batch's start."""
        timeout = 0 if number < self._submitted else _WAIT_SLICE_NS
        now = waited_from = perf_counter()
        while result := lib.vkWaitForFences(self._device, 1, batch.fences, 1, timeout):
            if result != vk.VK_TIMEOUT:
                self._fail(result)
            batch.unfinished_at, timeout, now = now, _WAIT_SLICE_NS, perf_counter()
        return perf_counter() - waited_from

    def _complete(self, batch: Batch, number: int, waited: float) -> None:
        """Time a batch whose commands have run, unless another waiter has. Hold the lock."""
        if self.completed < number:
            now, start = perf_counter(), batch.submitted_at
            if batch.costs and max(now - start, batch.seconds) > _MIN_TIMED_SECONDS:
                at_least = max(waited, batch.unfinished_at - max(start, self._finished_at))
                update_estimates(batch.costs, at_least, now - max(start, self._unfinished_at))
            self._finished_at = now
            if batch.unfinished_at > self._unfinished_at:
                self._unfinished_at = batch.unfinished_at
            self.completed = number

    def _retire(self, batch: Batch, number: int, waited: float) -> None:
        """Make a batch spare once its fence is signalled, unless another waiter has."""
        with self.lock:
            if self.finished >= number:
                return
            self._complete(batch, number, waited)
            self.finished = number
            self._spare.append(self._batches.pop(number))
        if batch.count > _FEW_COMMANDS:  # Or whoever next submits would pay for it.
            lib.vkResetCommandBuffer(batch.commands, 0)

    def _poll(self) -> None:
        """Retire the batches that are done, and wait for none. Hold the lock."""
        while (number := self.finished + 1) <= self._submitted:
            batch, now = self._batches[number], perf_counter()
            if lib.vkGetFenceStatus(self._device, batch.fence) != vk.VK_SUCCESS:
                batch.unfinished_at = now
                return
            self.wait_for_fences(number)

    def _limit_work_in_flight(self) -> None:
        while (number := self.finished + 1) < self.open_batch:
            if oldest := self._batches.get(number):
                commands = self._commands_closed - oldest.commands_before
                is_too_many = self.open_batch - number > MAX_BATCHES_IN_FLIGHT
                if not (self._is_exiting or is_too_many or commands > MAX_COMMANDS_IN_FLIGHT):
                    return
                with self.lock:
                    if number > self._submitted:
                        self.submit()
                self.wait_for_fences(number)

    def _is_idle(self) -> bool:
        """Return whether the device is idle, and not just ahead of a run of small launches.

        To submit each of those alone would cost the host more than to make them.
        """
        number = self.encoder.number
        is_long_run = number - self._waited_for > _FEW_BATCHES
        is_ahead = is_long_run and perf_counter() - self._closed_at < FLUSH_DELAY
        return self.completed + 1 == number and not is_ahead

    def _submit_soon(self) -> bool:
        return not self._is_exiting and self.flush_thread.wake()

    def _raise_no_room(self, result: int) -> NoReturn:
        raise DeviceError(
            f"{self._name} has no memory to start its work: {failure(result)}."
            " All of it stays queued; delete some device arrays, and wait again"
        )

    def _fail(self, result: int) -> NoReturn:
        costs = [cost for batch in list(self._batches.values()) for cost in batch.costs]
        costs += self.encoder.costs if self._batches else []
        names = list({name: None for cost in costs for name in cost.kernels})
        running = f" while running {' or '.join(names[:4])}{' or others' * bool(names[4:])}"
        reason = f"{self._name} failed{running * bool(names)}: {failure(result)}"
        self.close(reason := f"{reason}; its arrays are lost")
        raise DeviceError(reason)
