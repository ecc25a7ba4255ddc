"""Steps that are recorded once, in secondary command buffers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from spvbuild.runtime.device.interface import Groups, Step
from spvbuild.runtime.device.unbroken import Finalized
from spvbuild.runtime.vulkan.api import ffi, lib, structure, vk, vulkan_errors
from spvbuild.runtime.vulkan.batch import barrier_in, command_buffers
from spvbuild.runtime.vulkan.costs import Bundle, Cost
from spvbuild.runtime.vulkan.logical import Logical, Owned
from spvbuild.runtime.vulkan.memory import Slot
from spvbuild.runtime.vulkan.physical import Physical
from spvbuild.runtime.vulkan.queue import Queue

if TYPE_CHECKING:
    from spvbuild.runtime.vulkan.binding import VulkanBinding

STEPS_IN_A_SEGMENT = 128


class Replay(Finalized):
    def __init__(self, logical: Logical, physical: Physical, steps: Sequence[Step]) -> None:
        queue, level = logical.queue, vk.VK_COMMAND_BUFFER_LEVEL_SECONDARY
        starts = range(0, len(steps), STEPS_IN_A_SEGMENT)
        with queue.lock, vulkan_errors(f"{physical.name} has no room for a recording"):
            logical.destroy_discarded()
            pool, buffers = command_buffers(logical.handle, logical.family, level, len(starts))
            self.__del__ = logical.discarder(Owned([("CommandPool", pool)]), steps)
            self._segments = [
                Segment(queue, commands, steps[start : start + STEPS_IN_A_SEGMENT])
                for start, commands in zip(starts, buffers, strict=True)
            ]

    def __call__(self) -> None:
        for segment in self._segments:
            segment.run()


class Segment:
    """Consecutive steps in one command buffer, which no submission can divide.

    Where they are slow, or have not been timed yet, the steps are queued one by one instead.
    """

    def __init__(self, queue: Queue, commands: Any, steps: Sequence[Step]) -> None:
        """With the queue's lock."""
        self._queue, self._steps = queue, steps
        self._reads: set[Slot] = set()
        self._writes: set[Slot] = set()
        self._costs: list[Cost] = []
        self._varying: dict[int, Callable[[], Cost]] = {}
        """By its position in `_costs`, each cost that depends on a uniform block."""
        self._heads: dict[Slot, int] = {}
        """The uniform blocks as they were when those costs were found."""
        inherited = structure("CommandBufferInheritanceInfo")
        info = structure(
            "CommandBufferBeginInfo",
            flags=vk.VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT,
            pInheritanceInfo=inherited,
        )
        vk.vkBeginCommandBuffer(commands, info)
        self._divert(commands)
        vk.vkEndCommandBuffer(commands)
        self._commands = ffi.new("VkCommandBuffer[1]", [commands])
        self._reads -= self._writes
        self._cost = Bundle(self._costs)

    def run(self) -> None:
        queue = self._queue
        with queue.lock:
            if self._heads:
                self._follow_uniform_blocks()
            if is_whole := self._cost.fits_one_submission():
                queue.charge(self._cost)
                commands = queue.order(self._reads, self._writes)
                lib.vkCmdExecuteCommands(commands, 1, self._commands)
                queue.count += len(self._steps) >> 4  # The driver may copy it, but cheaply.
        if not is_whole:
            for step in self._steps:
                step()
        if queue.count and queue.count >= queue.look_at:
            queue.launched()

    def watch(self, binding: VulkanBinding, push: bytes, groups: Groups) -> None:
        """Notes that the next launch reads uniform blocks, which may change between runs."""
        self._varying[len(self._costs)] = partial(binding.cost, push, groups)
        self._heads |= {slot: slot.head for slot, *_ in binding.blocks}

    def _follow_uniform_blocks(self) -> None:
        if (heads := {slot: slot.head for slot in self._heads}) != self._heads:
            costs = self._costs.copy()
            for position, find_cost in self._varying.items():
                costs[position] = find_cost()
            if costs != self._costs:
                self._costs, self._cost = costs, Bundle(costs)
            self._heads = heads

    def _divert(self, commands: Any) -> None:
        """Do the steps while the queue records elsewhere."""
        queue = self._queue

        def order(reads: Iterable[Slot], writes: Iterable[Slot]) -> Any:
            self._reads.update(reads)
            self._writes.update(writes)
            return Queue.order(queue, reads, writes)

        queue.submit()  # The steps leave marks on slots that would hide the open batch's hazards.
        diverted = {"commands": commands, "barrier": barrier_in(commands), "look_at": math.inf}
        diverted |= {"costs": self._costs, "load": -math.inf, "segment": self}
        diverted |= {"order": order, "count": 0, "bound": None, "binding": None, "push": b""}
        restore = partial(vars(queue).update, {name: getattr(queue, name) for name in diverted})
        try:
            vars(queue).update(diverted)
            for step in self._steps:
                step()
        finally:
            restore()
        queue.stretch += 1
