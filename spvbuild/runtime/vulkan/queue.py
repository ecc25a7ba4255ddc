"""Records commands in batches, with the barriers that they need, and submits them."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from operator import methodcaller
from typing import Any, NoReturn

from spvbuild.errors import DeviceError
from spvbuild.runtime.vulkan.api import failure, ffi, lib, vk, vulkan_errors
from spvbuild.runtime.vulkan.memory import Slot

_COMMANDS_IN_A_BATCH = 256
_BATCHES_IN_FLIGHT = 4
_WAIT_SLICE_NS = 50_000_000  # Python sees Ctrl-C only between calls.
_STAGES = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | vk.VK_PIPELINE_STAGE_TRANSFER_BIT
_WRITES = vk.VK_ACCESS_SHADER_WRITE_BIT | vk.VK_ACCESS_TRANSFER_WRITE_BIT
_READS = (
    vk.VK_ACCESS_SHADER_READ_BIT | vk.VK_ACCESS_UNIFORM_READ_BIT | vk.VK_ACCESS_TRANSFER_READ_BIT
)
_NO_OTHER_BARRIERS = (0, ffi.NULL, 0, ffi.NULL)
_call = methodcaller("__call__")


class _Refusal:
    """Takes the place of the lock of a queue that must not be used, so launches need no test."""

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def __enter__(self) -> NoReturn:
        raise DeviceError(self._reason)

    def __exit__(self, *_: object) -> None:
        pass


class _Batch:
    """A command buffer, with the calls that open and close it made ready."""

    def __init__(self, device: Any, family: int) -> None:
        pool_info = vk.VkCommandPoolCreateInfo(
            flags=vk.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT, queueFamilyIndex=family
        )
        pool = vk.vkCreateCommandPool(device, pool_info, None)
        info = vk.VkCommandBufferAllocateInfo(commandPool=pool, level=0, commandBufferCount=1)
        self.commands = commands = vk.vkAllocateCommandBuffers(device, info)[0]
        self.fences = ffi.new(
            "VkFence[1]", [vk.vkCreateFence(device, vk.VkFenceCreateInfo(), None)]
        )
        self._begin = vk.VkCommandBufferBeginInfo(
            flags=vk.VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT
        )
        self._submit = vk.VkSubmitInfo(pCommandBuffers=[commands])
        self._barriers = [
            vk.VkMemoryBarrier(srcAccessMask=_WRITES, dstAccessMask=_READS | _WRITES | host)
            for host in (0, vk.VK_ACCESS_HOST_READ_BIT)
        ]
        self.barrier, last_barrier = (
            partial(
                lib.vkCmdPipelineBarrier,
                commands,
                _STAGES,
                _STAGES | host,
                0,
                1,
                ffi.addressof(barrier),
                *_NO_OTHER_BARRIERS,
            )
            for barrier, host in zip(
                self._barriers, (0, vk.VK_PIPELINE_STAGE_HOST_BIT), strict=True
            )
        )
        queue = vk.vkGetDeviceQueue(device, family, 0)
        self.opening = (
            partial(lib.vkResetFences, device, 1, self.fences),
            partial(lib.vkBeginCommandBuffer, commands, ffi.addressof(self._begin)),
        )
        self.closing = (
            last_barrier,
            partial(lib.vkEndCommandBuffer, commands),
            partial(lib.vkQueueSubmit, queue, 1, ffi.addressof(self._submit), self.fences[0]),
        )
        self.number = 0
        self.last_kernel: str | None = None


class Queue:
    """Callers hold `lock`. One batch is always open, and ends with a barrier against everything."""

    commands: Any
    barrier: Callable[[], None]
    count: int
    """The commands in the open batch. Add to it before recording one, in case of a Ctrl-C."""
    bound: object
    """The binding of the last command, if that was a launch."""
    _batch: _Batch

    def __init__(self, device: Any, family: int, name: str) -> None:
        self.lock: Any = threading.RLock()
        self._device, self._family, self._name = device, family, name
        self._in_flight: deque[_Batch] = deque()
        self._spare: list[_Batch] = []
        self.finished = 0
        """Every batch up to this number is done."""
        self.open_batch = 0
        self._stretch = 0  # Counts barriers.
        self._open_next()

    def refuse(self, reason: str) -> None:
        """Make every later use fail at once."""
        self.lock = _Refusal(reason)

    def order(self, reads: Sequence[Slot], writes: Sequence[Slot]) -> Any:
        """Make the next command wait for those that it conflicts with. Gives where to record it."""
        self.count += 1
        self.bound = None
        stretch, conflicts = self._stretch, False
        for slot in reads:
            conflicts = conflicts or slot.written_in == stretch
        for slot in writes:
            conflicts = conflicts or stretch in (slot.written_in, slot.read_in)
        if conflicts:
            self.barrier()
            stretch = self._stretch = stretch + 1
        for slot in reads:
            slot.read_in, slot.batch = stretch, self.open_batch
        for slot in writes:
            slot.written_in, slot.batch = stretch, self.open_batch
        return self.commands

    def recorded(self) -> None:
        """After each command."""
        if self.count >= _COMMANDS_IN_A_BATCH:
            self.submit()

    def launched(self, kernel: str) -> None:
        """After each launch. The first of a batch goes at once if the device is idle."""
        batch = self._batch
        latest = batch.last_kernel is None and self._in_flight and self._in_flight[-1]
        if latest and lib.vkGetFenceStatus(self._device, latest.fences[0]) == vk.VK_SUCCESS:
            self.wait(latest.number)
        batch.last_kernel = kernel
        if self.count >= _COMMANDS_IN_A_BATCH or not self._in_flight:
            self.submit()

    def submit(self) -> None:
        if self.count:
            while len(self._in_flight) >= _BATCHES_IN_FLIGHT:
                self._finish_oldest()
            self._open_next(*self._batch.closing, partial(self._in_flight.append, self._batch))

    def wait(self, batch: int | None = None) -> None:
        """Until that batch is done, or all of them."""
        if batch is None or batch == self.open_batch:
            self.submit()
        while self._in_flight and (batch is None or self.finished < batch):
            self._finish_oldest()

    def _open_next(self, *first: Callable[[], Any]) -> None:
        if not self._spare:
            with vulkan_errors(f"{self._name} cannot make a command buffer"):
                self._spare.append(_Batch(self._device, self._family))
        batch = self._spare[-1]
        batch.number, batch.last_kernel = self.open_batch + 1, None
        switch = partial(
            vars(self).update,
            _batch=batch,
            _stretch=self._stretch + 1,
            open_batch=batch.number,
            commands=batch.commands,
            barrier=batch.barrier,
            count=0,
            bound=None,
        )
        # No bytecode runs between these calls, so a Ctrl-C cannot leave them half done.
        steps = (*first, *batch.opening, partial(self._spare.remove, batch), switch)
        if result := next(filter(None, map(_call, steps)), 0):
            self._fail(result, getattr(self, "_batch", batch))

    def _finish_oldest(self) -> None:
        batch = self._in_flight[0]
        while result := lib.vkWaitForFences(self._device, 1, batch.fences, 1, _WAIT_SLICE_NS):
            if result != vk.VK_TIMEOUT:
                self._fail(result, batch)
        self.finished = batch.number
        self._spare.append(self._in_flight.popleft())

    def _fail(self, result: int, batch: _Batch) -> NoReturn:
        running = f" at or before {batch.last_kernel}" if batch.last_kernel else ""
        reason = f"{self._name} failed{running}: {failure(result)}; its arrays are lost"
        self.refuse(reason)
        raise DeviceError(reason)
