"""Records commands in batches, with the barriers that they need, and submits them."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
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


class _Refusal:
    """Takes the place of the lock of a queue that must not be used, so launches need no test."""

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def __enter__(self) -> NoReturn:
        raise DeviceError(self._reason)

    def __exit__(self, *_: object) -> None:
        pass


class _Batch:
    def __init__(self, device: Any, family: int) -> None:
        pool_info = vk.VkCommandPoolCreateInfo(
            flags=vk.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT, queueFamilyIndex=family
        )
        pool = vk.vkCreateCommandPool(device, pool_info, None)
        info = vk.VkCommandBufferAllocateInfo(commandPool=pool, level=0, commandBufferCount=1)
        self._buffers = ffi.new(
            "VkCommandBuffer[1]", list(vk.vkAllocateCommandBuffers(device, info))
        )
        self.commands = self._buffers[0]
        self.fences = ffi.new(
            "VkFence[1]", [vk.vkCreateFence(device, vk.VkFenceCreateInfo(), None)]
        )
        self._submit = vk.VkSubmitInfo(commandBufferCount=1, pCommandBuffers=self._buffers)
        self.submit_info = ffi.addressof(self._submit)
        self.number = 0
        self.last_kernel: str | None = None


class Queue:
    """Callers hold `lock`. One batch is always open, and ends with a barrier against everything."""

    def __init__(self, device: Any, family: int, name: str) -> None:
        self.lock: Any = threading.RLock()
        self._device, self._family, self._name = device, family, name
        self._queue = vk.vkGetDeviceQueue(device, family, 0)
        self._in_flight: deque[_Batch] = deque()
        self._spare: list[_Batch] = []
        self._begin = vk.VkCommandBufferBeginInfo(
            flags=vk.VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT
        )
        self._begin_info = ffi.addressof(self._begin)
        self._between = _barrier(_STAGES, _READS | _WRITES)
        self._at_end = _barrier(
            _STAGES | vk.VK_PIPELINE_STAGE_HOST_BIT, _READS | _WRITES | vk.VK_ACCESS_HOST_READ_BIT
        )
        self.finished = 0
        """Every batch up to this number is done."""
        self.open_batch = 0
        self.bound: object = None
        """The binding of the last command, if that was a launch."""
        self._stretch = 0  # Counts barriers.
        self._open()

    def refuse(self, reason: str) -> None:
        """Make every later use fail at once."""
        self.lock = _Refusal(reason)

    def order(self, reads: Sequence[Slot], writes: Sequence[Slot]) -> Any:
        """Make the next command wait for those that it conflicts with. Gives where to record it."""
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
        self.bound = None
        return self.commands

    def recorded(self) -> None:
        """After each command."""
        self.count += 1
        if self.count >= _COMMANDS_IN_A_BATCH:
            self.submit()

    def launched(self, kernel: str) -> None:
        """After each launch: an idle device starts on it at once."""
        self.count += 1
        self._batch.last_kernel = kernel
        if self.count >= _COMMANDS_IN_A_BATCH or not self._in_flight:
            self.submit()

    def submit(self) -> None:
        if not self.count:
            return
        while len(self._in_flight) >= _BATCHES_IN_FLIGHT:
            self._finish_oldest()
        batch = self._batch
        lib.vkCmdPipelineBarrier(self.commands, *self._at_end[1:])
        try:
            result = lib.vkEndCommandBuffer(self.commands) or lib.vkQueueSubmit(
                self._queue, 1, batch.submit_info, batch.fences[0]
            )
        finally:
            self._in_flight.append(batch)
            self._open()  # While the device works, not on the way to the next launch.
        if result:
            self._fail(result, batch)

    def wait(self, batch: int | None = None) -> None:
        """Until that batch is done, or all of them."""
        if batch is None or batch == self.open_batch:
            self.submit()
        while self._in_flight and (batch is None or self.finished < batch):
            self._finish_oldest()

    def _open(self) -> None:
        if self._spare:
            batch = self._spare.pop()
            result = lib.vkResetFences(self._device, 1, batch.fences)
        else:
            with vulkan_errors(f"{self._name} cannot make a command buffer"):
                batch, result = _Batch(self._device, self._family), 0
        self.open_batch = batch.number = self.open_batch + 1
        self._stretch += 1
        self._batch, self.commands, self.count = batch, batch.commands, 0
        self.bound = None
        self.barrier: Callable[[], None] = partial(
            lib.vkCmdPipelineBarrier, batch.commands, *self._between[1:]
        )
        if result := result or lib.vkBeginCommandBuffer(batch.commands, self._begin_info):
            self._fail(result, batch)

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


def _barrier(stages: int, access: int) -> tuple[Any, ...]:
    """A structure to keep alive, then the arguments of `vkCmdPipelineBarrier` after the first."""
    barrier = vk.VkMemoryBarrier(srcAccessMask=_WRITES, dstAccessMask=access)
    return barrier, _STAGES, stages, 0, 1, ffi.addressof(barrier), 0, ffi.NULL, 0, ffi.NULL
