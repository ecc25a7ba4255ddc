"""Records commands in numbered batches, with the barriers that they need, and submits them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any, NoReturn

from spvbuild.errors import DeviceError
from spvbuild.runtime.device.unbroken import Unbroken, until_failure
from spvbuild.runtime.vulkan.api import failure, lib, vk, vulkan_errors
from spvbuild.runtime.vulkan.batch import EMPTY, Batch
from spvbuild.runtime.vulkan.costs import BUDGET, Cost, learn
from spvbuild.runtime.vulkan.memory import Slot

if TYPE_CHECKING:
    from spvbuild.runtime.vulkan.binding import VulkanBinding
    from spvbuild.runtime.vulkan.replay import Segment
    from spvbuild.runtime.vulkan.tails import Tails

COMMANDS_IN_A_BATCH = 256
MAX_COMMANDS_IN_FLIGHT = 4 * COMMANDS_IN_A_BATCH
MAX_BATCHES_IN_FLIGHT = 64
PATIENCE = 0.001
"""The seconds for which launches may be held back, to be sent together."""
_FEW_COMMANDS = 16
_FEW_BATCHES = 4
_WAIT_SLICE_NS = 50_000_000  # Python sees Ctrl-C only between calls.
_NOT_WORTH_TIMING = 250e-6
"""A batch that is estimated and found to take fewer seconds shows little but latency."""
_FOREVER_NS = (1 << 64) - 1
_OUT_OF_MEMORY = (vk.VK_ERROR_OUT_OF_DEVICE_MEMORY, vk.VK_ERROR_OUT_OF_HOST_MEMORY)
_HOLD_BACK = partial(int, vk.VK_ERROR_OUT_OF_DEVICE_MEMORY)
"""Takes the place of a batch's submission while an earlier batch is unsent."""


class _Refusal:
    """Takes the place of the lock of a queue that must not be used, so launches need no test."""

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def __enter__(self) -> NoReturn:
        raise DeviceError(self._reason)

    def __exit__(self, *_: object) -> None:
        pass


class Queue:
    """One batch is always open, and ends with a barrier against everything.

    Hold `lock` to record. Let go of it before `launched`, `keep_up` and `wait`, which may block.
    A thread that holds `lock` and calls the device again must do so through `reentry.py`.
    """

    commands: Any
    barrier: Callable[[], None]
    count: int
    """The commands in the open batch. Add to it before recording one, in case of a Ctrl-C."""
    look_at: float
    """The count from which a launch must call `launched`."""
    bound: object
    """The binding of the last command, if that was a launch."""
    binding: VulkanBinding | None
    push: bytes
    """These two are the latest launch's, which may be only half recorded."""
    costs: list[Cost]
    """One for each command in the open batch that takes noticeable time."""
    load: float
    """The estimated seconds of the open batch."""
    batch: Batch
    """The open one."""

    def __init__(self, device: Any, family: int, name: str, make_room: Callable[[], None]) -> None:
        """`make_room` gives idle memory back to the device."""
        self.__dict__ = {}  # Once `vars` is used, CPython reads its own kind of dict more slowly.
        self.lock: Any = threading.RLock()
        self.is_held: Callable[[], bool] = self.lock._is_owned  # type: ignore[attr-defined]
        """Whether the calling thread holds the lock."""
        self.is_at_rest = False
        """Whether the lock is held only to keep other threads out, between two commands."""
        self.depth = 0
        """How many of the calls that hold the lock are interrupted."""
        self._device, self._family, self._name = device, family, name
        self._sent: dict[int, Batch] = {}
        self._make_room = make_room
        self._unsent: list[Batch] = []
        """The latest of `_sent`, while the driver has no memory to take it."""
        self._waited_for, self._sent_at, self._commands_sent = 0, 0.0, 0
        self._unfinished_at = self._finished_at = 0.0
        """The device got through the finished batches between these two times."""
        self.segment: Segment | None = None
        """The part of a recording that takes the commands, in place of the open batch."""
        self._spare: list[Batch] = []
        self._tails: Tails | None = None
        self._is_exiting = False
        self.finished = 0
        """Every batch up to this number is done."""
        self.open_batch = 0
        self.stretch = 0
        """Counts barriers."""
        if result := until_failure(self._opening()):
            self._fail(result)

    def refuse(self, reason: str) -> None:
        """Make every later use fail at once."""
        self.lock = _Refusal(reason)

    def charge(self, cost: Cost) -> None:
        """Before `order`. Starts a new batch if the next command would take this one too long."""
        if self.costs and self.load + cost.seconds > BUDGET:
            self._submit_or_keep()
        self.load += cost.seconds
        self.costs.append(cost)

    def order(self, reads: Iterable[Slot], writes: Iterable[Slot]) -> Any:
        """Make the next command wait for those that it conflicts with. Gives where to record it."""
        self.count += 1
        self.bound = None
        stretch, conflicts = self.stretch, False
        for slot in reads:
            conflicts = conflicts or slot.written_in >= stretch
        for slot in writes:
            conflicts = conflicts or slot.written_in >= stretch or slot.read_in >= stretch
        if conflicts:
            self.barrier()
            stretch = self.stretch = stretch + 1
        for slot in reads:
            slot.read_in, slot.batch = stretch, self.open_batch
        for slot in writes:
            slot.written_in, slot.batch = stretch, self.open_batch
        return self.commands

    def launched(self) -> None:
        """A batch's first launch goes at once if it may hurry, and otherwise soon."""
        with self.lock:
            if self.count < self.look_at or self.depth:
                return
            if self._sent:
                self._poll()
            is_full = self.count >= COMMANDS_IN_A_BATCH or self.load >= BUDGET
            if is_full or self._may_hurry() or not self._send_soon():
                self._submit_or_keep()
            else:
                self.look_at = COMMANDS_IN_A_BATCH
        if len(self._sent) > _FEW_BATCHES or self._is_exiting:
            self._limit_work_in_flight()

    def keep_up(self) -> None:
        """After any other command, so that the queue's memory stays flat."""
        is_far_ahead = len(self._sent) > MAX_BATCHES_IN_FLIGHT
        if self.count >= (self.look_at if is_far_ahead else max(self.look_at, COMMANDS_IN_A_BATCH)):
            self.launched()

    def flush(self, tail: int) -> None:
        """Submits that batch if it is still open, once the device has little else to do."""
        with self.lock:
            if self.open_batch != tail:
                return
            last = tail - max(_FEW_BATCHES, 1 + len(self._unsent))
        self.finish(last)
        with self.lock:
            if self.open_batch == tail:
                self.submit()

    def submit(self) -> None:
        """With the lock."""
        if self.depth:
            self._run_in_place()
            return
        if not self.count:
            if self._unsent:
                self._send_again()
            return
        batch, opening = self.batch, self._opening()
        batch.count, batch.load, batch.commands_before = self.count, self.load, self._commands_sent
        self._commands_sent += self.count
        batch.sent_at = self._sent_at = perf_counter()
        note = partial(self._sent.__setitem__, self.open_batch, batch)
        send = _HOLD_BACK if self._unsent else batch.send
        number, closed = self.open_batch, list[Batch]()
        steps = (*batch.closing, partial(closed.append, batch), send, note, *opening)
        if result := until_failure(steps):
            is_whole = closed and number not in self._sent  # A failed submission changes nothing.
            if is_whole and result in _OUT_OF_MEMORY:
                result = until_failure([partial(self._unsent.append, batch), note, *opening])
            if not result:
                self._send_again()
                return
            try:
                self._fail(result)
            finally:
                until_failure(opening)  # For threads that were already waiting for the lock.

    def wait(self, batch: int | None = None) -> None:
        """Until that batch is done, or all that has been queued so far."""
        with self.lock:
            if self.depth:
                if batch is None or batch > self.finished:
                    self._run_in_place()
                return
            if batch is None or batch >= self.open_batch - len(self._unsent):
                self.submit()
                batch = self.open_batch - 1
            if batch > self._waited_for:
                self._waited_for = batch
        self.finish(batch)

    def finish(self, last: int) -> None:
        """Wait for a batch that has been submitted."""
        while (number := self.finished + 1) <= last:
            if (batch := self._sent.get(number)) is None:
                with self.lock:  # Another thread has just finished it, or else this raises.
                    continue
            waiter = object()
            try:
                batch.waiters.add(waiter)
                if self._sent.get(number) is batch:
                    self._retire(batch, number, self._wait_for_fence(batch, number))
            finally:
                batch.waiters.discard(waiter)

    def prepare_for_exit(self) -> None:
        """The driver must be idle when the process unloads it, so launches now wait."""
        with self.lock:
            self._is_exiting = True
        if self._tails:
            self._tails.stop()
        self.wait()

    def _run_in_place(self) -> None:
        """Runs the open batch to its end, and leaves it open and empty, under the same number.

        So an interrupted call can go on with the command buffer that it has in hand.
        """
        if self._unsent:
            raise DeviceError(f"{self._name} has no room to start its work; drop some arrays")
        batch = self.batch
        wait = partial(lib.vkWaitForFences, self._device, 1, batch.fences, 1, _FOREVER_NS)
        if result := until_failure((*batch.closing, batch.send, wait, *batch.begin)):
            until_failure(batch.begin)
            self._fail(result)
        vars(self).update(EMPTY)

    def _wait_for_fence(self, batch: Batch, number: int) -> float:
        """Gives the seconds waited. A first look that does not wait bounds the next one's start."""
        timeout = 0 if number + 1 in self._sent else _WAIT_SLICE_NS
        now = waited_from = perf_counter()
        while result := lib.vkWaitForFences(self._device, 1, batch.fences, 1, timeout):
            if result != vk.VK_TIMEOUT:
                self._fail(result)
            batch.unfinished_at, timeout, now = now, _WAIT_SLICE_NS, perf_counter()
        return perf_counter() - waited_from

    def _retire(self, batch: Batch, number: int, waited: float) -> None:
        """Times a batch that is done, and makes it spare, unless another waiter has."""
        now, sent_at = perf_counter(), batch.sent_at
        with self.lock:
            if self.finished >= number:
                return
            if batch.costs and max(now - sent_at, batch.load) > _NOT_WORTH_TIMING:
                at_least = max(waited, batch.unfinished_at - max(sent_at, self._finished_at))
                learn(batch.costs, at_least, at_most=now - max(sent_at, self._unfinished_at))
            self._finished_at = now
            if batch.unfinished_at > self._unfinished_at:
                self._unfinished_at = batch.unfinished_at
            self.finished = number  # No call, and so no Ctrl-C, comes between these three.
            del self._sent[number]
            self._spare.append(batch)
        if batch.count > _FEW_COMMANDS:  # Or whoever next submits would pay for it.
            lib.vkResetCommandBuffer(batch.commands, 0)

    def _poll(self) -> None:
        """With the lock. Takes in the batches that are done, and waits for none."""
        while batch := self._sent.get(number := self.finished + 1):
            now = perf_counter()
            if lib.vkGetFenceStatus(self._device, batch.fences[0]) != vk.VK_SUCCESS:
                batch.unfinished_at = now
                return
            self.finish(number)

    def _limit_work_in_flight(self) -> None:
        while (oldest := self._sent.get(number := self.finished + 1)) and (
            self._is_exiting
            or len(self._sent) > MAX_BATCHES_IN_FLIGHT
            or self._commands_sent - oldest.commands_before > MAX_COMMANDS_IN_FLIGHT
        ):
            with self.lock:
                if oldest in self._unsent:
                    self._send_again()
            self.finish(number)

    def _may_hurry(self) -> bool:
        """Whether the device is idle, and not just because it outruns a stream of small launches.

        To submit each of those alone would cost the host more than to make them.
        """
        is_stream = self.open_batch - self._waited_for > _FEW_BATCHES
        return not self._sent and not (is_stream and perf_counter() - self._sent_at < PATIENCE)

    def _send_soon(self) -> bool:
        if self._is_exiting:
            return False
        if self._tails is None:
            from spvbuild.runtime.vulkan.tails import Tails

            self._tails = Tails(self)
        return self._tails.wake()

    def _submit_or_keep(self) -> None:
        """A launch that is queued has not failed, so a lack of memory is left for the next wait."""
        try:
            self.submit()
        except DeviceError:
            if not self._unsent or self.count:
                raise

    def _send_again(self) -> None:
        self.finish(self.open_batch - 1 - len(self._unsent))
        self._make_room()
        while self._unsent:
            self._unsent[0].sent_at = perf_counter()
            result = until_failure([self._unsent[0].send, partial(self._unsent.__delitem__, 0)])
            if result in _OUT_OF_MEMORY:
                raise DeviceError(
                    f"{self._name} has no room to start its work: {failure(result)}."
                    " All of it stays queued; drop some arrays, and wait again"
                )
            if result:
                self._fail(result)

    def _opening(self) -> tuple[Unbroken, ...]:
        """The steps that open the next batch."""
        for batch in reversed(self._spare):
            if not batch.waiters:
                break
        else:
            with vulkan_errors(f"{self._name} cannot make a command buffer"):
                self._spare.append(batch := Batch(self._device, self._family))
        numbers = {"stretch": self.stretch + 1, "open_batch": self.open_batch + 1}
        switch = partial(vars(self).update, batch.as_open | numbers)
        return batch.costs.clear, *batch.begin, partial(self._spare.remove, batch), switch

    def _fail(self, result: int) -> NoReturn:
        batches = [*list(self._sent.values()), getattr(self, "batch", None)]
        costs = [cost for batch in batches if batch for cost in list(batch.costs)]
        names = list({name: None for cost in costs for name in cost.kernels})
        running = f" while running {' or '.join(names[:4])}{' or others' * bool(names[4:])}"
        reason = f"{self._name} failed{running * bool(names)}: {failure(result)}"
        self._unsent.clear()
        self.refuse(f"{reason}; its arrays are lost")
        raise DeviceError(f"{reason}; its arrays are lost")
