"""Command buffers, and the state of recording into one, with the barriers that commands need."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import starmap
from typing import Any

from spvbuild.runtime.vulkan.api import as_argument, direct, ffi, lib, structure, vk
from spvbuild.runtime.vulkan.costs import Cost

STAGES = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | vk.VK_PIPELINE_STAGE_TRANSFER_BIT
WRITES = vk.VK_ACCESS_SHADER_WRITE_BIT | vk.VK_ACCESS_TRANSFER_WRITE_BIT
READS = vk.VK_ACCESS_SHADER_READ_BIT | vk.VK_ACCESS_UNIFORM_READ_BIT
READS |= vk.VK_ACCESS_TRANSFER_READ_BIT
_HOST_ACCESS = vk.VK_ACCESS_HOST_READ_BIT | vk.VK_ACCESS_HOST_WRITE_BIT
_FOREVER_NS = (1 << 64) - 1
_barrier = direct(lib.vkCmdPipelineBarrier)


def barrier_in(commands: Any, stages: int = STAGES, access: int = READS | WRITES) -> Any:
    """Return a call that records a barrier between all earlier commands and later `stages`."""
    barrier = structure("MemoryBarrier", srcAccessMask=WRITES, dstAccessMask=access)
    arguments = (STAGES, stages, 0, 1, ffi.buffer(barrier)[:], 0, None, 0, None)
    return partial(_barrier, as_argument(commands), *arguments)


def command_buffers(device: Any, family: int, level: int, count: int) -> tuple[Any, Any]:
    """Return a new command pool, and `count` command buffers from it."""
    flags = vk.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT
    pool_info = structure("CommandPoolCreateInfo", flags=flags, queueFamilyIndex=family)
    pool = vk.vkCreateCommandPool(device, pool_info, None)
    info = structure(
        "CommandBufferAllocateInfo", commandPool=pool, level=level, commandBufferCount=count
    )
    try:
        return pool, vk.vkAllocateCommandBuffers(device, info)
    except vk.VkError:
        lib.vkDestroyCommandPool(device, pool, ffi.NULL)
        raise


class CallOnce:
    """A driver call that is made when its result is first asked for, and never again.

    Work that was interrupted can so be repeated from its start.
    """

    def __init__(self, function: Callable[..., int], *arguments: Any) -> None:
        self._call, self._results = starmap(function, [arguments]), list[int]()

    def result(self) -> int:
        """Return the call's `VkResult`."""
        self._results.extend(self._call)  # A Ctrl-C could come between a call and an assignment.
        return self._results[0]


class Batch:
    """A primary command buffer with its fence: the unit of submission."""

    end: CallOnce
    submit: CallOnce
    set_event: CallOnce | None = None

    def __init__(self, device: Any, family: int, has_event: bool) -> None:
        _, (commands,) = command_buffers(device, family, vk.VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1)
        self.commands, self.handle, self._device = commands, as_argument(commands), device
        self._queue = vk.vkGetDeviceQueue(device, family, 0)
        self.fence = vk.vkCreateFence(device, structure("FenceCreateInfo"), None)
        self.fences = ffi.new("VkFence[1]", [self.fence])
        info = structure("EventCreateInfo")
        self.event = vk.vkCreateEvent(device, info, None) if has_event else None
        """An event that the last command sets, which the host sees sooner than the fence."""
        self.waiters: set[object] = set()
        """The batch is not reused while it has any, as its fence must not be reset under them."""
        self.costs: list[Cost] = []
        self.count = self.commands_before = 0
        self.seconds = self.submitted_at = self.unfinished_at = 0.0
        """The estimated time; the time of submission; when the fence was last seen unsignalled."""
        self.barrier = barrier_in(commands)
        self.final_barrier = barrier_in(
            commands, STAGES | vk.VK_PIPELINE_STAGE_HOST_BIT, READS | WRITES | _HOST_ACCESS
        )
        flags = vk.VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT
        self._begin_info = structure("CommandBufferBeginInfo", flags=flags)
        self._buffers = buffers = ffi.new("VkCommandBuffer[1]", [commands])
        self._submit_info = structure("SubmitInfo", commandBufferCount=1, pCommandBuffers=buffers)

    def begin(self) -> int:
        """Start recording, and return the `VkResult`."""
        self.end, self.submit = CallOnce(lib.vkEndCommandBuffer, self.commands), self.submission()
        result: int = lib.vkResetFences(self._device, 1, self.fences)
        if self.event:
            # It follows the final barrier, whose second scope has both these stages and the host.
            self.set_event = CallOnce(lib.vkCmdSetEvent, self.commands, self.event, STAGES)
            result = result or lib.vkResetEvent(self._device, self.event)
        return result or lib.vkBeginCommandBuffer(self.commands, self._begin_info)

    def submission(self) -> CallOnce:
        """Return a new attempt to submit the batch."""
        return CallOnce(lib.vkQueueSubmit, self._queue, 1, self._submit_info, self.fence)

    def round_trip(self) -> list[CallOnce]:
        """Return the calls that run the recorded commands to their end, and begin again."""
        return [
            CallOnce(lib.vkEndCommandBuffer, self.commands),
            self.submission(),
            CallOnce(lib.vkWaitForFences, self._device, 1, self.fences, 1, _FOREVER_NS),
            CallOnce(lib.vkResetFences, self._device, 1, self.fences),
            CallOnce(lib.vkBeginCommandBuffer, self.commands, self._begin_info),
        ]


class Tracked:
    """Memory whose hazards the queue tracks: its last batch, and its last barrier epochs."""

    __slots__ = ("batch", "read_epoch", "write_epoch")

    def __init__(self) -> None:
        self.batch = self.read_epoch = self.write_epoch = 0


class Encoder:
    """The state of recording commands into a batch."""

    def __init__(self, batch: Batch, number: int, epoch: int, depth: int = 0) -> None:
        self.batch, self.number = batch, number
        self.commands, self.handle, self.barrier = batch.commands, batch.handle, batch.barrier
        """The command buffer, for `lib` and for `direct`; and the call that records a barrier."""
        self.epoch = epoch
        """The barrier epoch. Commands of one epoch have no barrier between them."""
        self.depth = depth
        """How many interrupted calls to the device are waiting for this one to end."""
        self.count = 0
        """The number of commands. Add to it before recording one, in case of a Ctrl-C."""
        self.check_at: float = 0
        """The count from which a launch must call `Queue.launched`."""
        self.costs: list[Cost] = []
        """A cost for each command that takes noticeable time, and below, their estimated sum."""
        self.seconds = 0.0
        self.bound: object = None
        """The binding of the last command, if that was a launch."""
        self.memories: object = None
        self.offsets: object = None
        """With `bound`: the arguments of that launch."""
        self.pipeline: object = None
        """The pipeline that the command buffer is known to have."""
        self.state: Any = None
        """The pipeline and descriptors of the latest launch, which may be half recorded."""
        self.push = b""
        self.sets: dict[Any, Any] = {}
        """The descriptor sets that the commands use, by their contents."""

    def order(self, reads: Iterable[Tracked], writes: Iterable[Tracked]) -> Any:
        """Make the next command wait for those it conflicts with, and return its command buffer."""
        self.count += 1
        self.bound = None
        epoch, number, conflicts = self.epoch, self.number, False
        for memory in reads:
            if memory.write_epoch >= epoch:
                conflicts = True
        for memory in writes:
            if memory.write_epoch >= epoch or memory.read_epoch >= epoch:
                conflicts = True
        if conflicts:
            self.barrier()
            epoch = self.epoch = epoch + 1
        for memory in reads:
            memory.read_epoch, memory.batch = epoch, number
        for memory in writes:
            memory.write_epoch, memory.batch = epoch, number
        return self.commands

    def hold_sets(self, used: deque[tuple[int, Any]], sets: Any) -> None:
        """Put descriptor sets in `used`, after the last batch that needs them."""
        used.append((self.number, sets))

    def note_uniform_blocks(self, find_cost: Callable[[], Cost], slots: Sequence[Any]) -> None:
        """Note that the next launch's cost depends on uniform blocks, which a replay must know."""
