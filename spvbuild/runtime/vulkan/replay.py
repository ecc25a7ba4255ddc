"""Steps that are recorded once in a secondary command buffer."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from spvbuild.runtime.device import Step
from spvbuild.runtime.unbroken import Finalized
from spvbuild.runtime.vulkan.api import ffi, lib, structure, vk, vulkan_errors
from spvbuild.runtime.vulkan.batch import barrier_in, command_buffer
from spvbuild.runtime.vulkan.logical import Logical, Owned
from spvbuild.runtime.vulkan.memory import Slot
from spvbuild.runtime.vulkan.physical import Physical
from spvbuild.runtime.vulkan.queue import Queue


class Replay(Finalized):
    def __init__(self, logical: Logical, physical: Physical, steps: Sequence[Step]) -> None:
        self._logical, self._steps = logical, steps
        self._reads: set[Slot] = set()
        self._writes: set[Slot] = set()
        self._kernels: dict[str, None] = {}
        queue, level = logical.queue, vk.VK_COMMAND_BUFFER_LEVEL_SECONDARY
        inherited = structure("CommandBufferInheritanceInfo")
        info = structure(
            "CommandBufferBeginInfo",
            flags=vk.VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT,
            pInheritanceInfo=inherited,
        )
        with queue.lock, vulkan_errors(f"{physical.name} has no room for a recording"):
            logical.destroy_discarded()
            pool, commands = command_buffer(logical.handle, logical.family, level)
            self.__del__ = logical.discarder(Owned([("CommandPool", pool)]), steps)
            vk.vkBeginCommandBuffer(commands, info)
            self._divert(queue, commands)
            vk.vkEndCommandBuffer(commands)
        self._commands = ffi.new("VkCommandBuffer[1]", [commands])
        self._reads -= self._writes

    def __call__(self) -> None:
        queue = self._logical.queue
        with queue.lock:
            commands = queue.order(self._reads, self._writes)
            queue.kernels.update(self._kernels)
            lib.vkCmdExecuteCommands(commands, 1, self._commands)
            queue.count += len(self._steps) >> 4  # The driver may copy it, but cheaply.
        if queue.count >= queue.look_at:
            queue.launched()

    def _divert(self, queue: Queue, commands: Any) -> None:
        """Do the steps while the queue records elsewhere."""

        def order(reads: Iterable[Slot], writes: Iterable[Slot]) -> Any:
            self._reads.update(reads)
            self._writes.update(writes)
            return Queue.order(queue, reads, writes)

        queue.submit()  # The steps leave marks on slots that would hide the open batch's hazards.
        diverted = {"commands": commands, "barrier": barrier_in(commands), "look_at": math.inf}
        diverted |= {"kernels": self._kernels, "order": order, "count": 0, "bound": None}
        restore = partial(vars(queue).update, {name: getattr(queue, name) for name in diverted})
        try:
            vars(queue).update(diverted)
            for step in self._steps:
                step()
        finally:
            restore()
        queue.stretch += 1
