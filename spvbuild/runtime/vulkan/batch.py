"""A command buffer with its fence, and the calls that open and close it made ready."""

from __future__ import annotations

from functools import partial
from typing import Any

from spvbuild.runtime.device.unbroken import Unbroken
from spvbuild.runtime.vulkan.api import ffi, lib, structure, vk
from spvbuild.runtime.vulkan.costs import Cost

STAGES = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | vk.VK_PIPELINE_STAGE_TRANSFER_BIT
WRITES = vk.VK_ACCESS_SHADER_WRITE_BIT | vk.VK_ACCESS_TRANSFER_WRITE_BIT
READS = vk.VK_ACCESS_SHADER_READ_BIT | vk.VK_ACCESS_UNIFORM_READ_BIT
READS |= vk.VK_ACCESS_TRANSFER_READ_BIT
EMPTY = {"load": 0.0, "count": 0, "look_at": 0, "bound": None, "binding": None, "push": b""}
"""The queue's attributes while its command buffer has no commands."""


def barrier_in(commands: Any, stages: int = STAGES, access: int = READS | WRITES) -> Any:
    """Gives the call that makes those stages wait for all that came before."""
    barrier = ffi.new(
        "VkMemoryBarrier *", (vk.VK_STRUCTURE_TYPE_MEMORY_BARRIER, ffi.NULL, WRITES, access)
    )
    others = (0, ffi.NULL, 0, ffi.NULL)
    return partial(lib.vkCmdPipelineBarrier, commands, STAGES, stages, 0, 1, barrier, *others)


def command_buffers(device: Any, family: int, level: int, count: int) -> tuple[Any, Any]:
    """(a pool of their own, the buffers)."""
    pool_info = structure(
        "CommandPoolCreateInfo",
        flags=vk.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
        queueFamilyIndex=family,
    )
    pool = vk.vkCreateCommandPool(device, pool_info, None)
    info = structure(
        "CommandBufferAllocateInfo", commandPool=pool, level=level, commandBufferCount=count
    )
    try:
        return pool, vk.vkAllocateCommandBuffers(device, info)
    except vk.VkError:
        lib.vkDestroyCommandPool(device, pool, ffi.NULL)
        raise


class Batch:
    def __init__(self, device: Any, family: int) -> None:
        _, (commands,) = command_buffers(device, family, vk.VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1)
        self.commands = commands
        self.fences = ffi.new(
            "VkFence[1]", [vk.vkCreateFence(device, vk.VkFenceCreateInfo(), None)]
        )
        self.waiters: set[object] = set()
        """The batch is not reused while it has any, as its fence must not be reset under them."""
        self.costs: list[Cost] = []
        self.count = self.commands_before = 0
        self.load = 0.0
        self.sent_at = self.unfinished_at = 0.0
        """When it was submitted, and when its fence was last seen to be unsignalled."""
        self.as_open = {"batch": self, "commands": commands, "barrier": barrier_in(commands)}
        """The queue's attributes when it has just opened this batch."""
        self.as_open |= EMPTY | {"costs": self.costs}
        self._begin = vk.VkCommandBufferBeginInfo(
            flags=vk.VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT
        )
        self._submit = vk.VkSubmitInfo(pCommandBuffers=[commands])
        queue = vk.vkGetDeviceQueue(device, family, 0)
        self.begin: tuple[Unbroken, ...] = (
            partial(lib.vkResetFences, device, 1, self.fences),
            partial(lib.vkBeginCommandBuffer, commands, ffi.addressof(self._begin)),
        )
        host = vk.VK_ACCESS_HOST_READ_BIT | vk.VK_ACCESS_HOST_WRITE_BIT
        self.closing: tuple[Unbroken, ...] = (
            barrier_in(commands, STAGES | vk.VK_PIPELINE_STAGE_HOST_BIT, READS | WRITES | host),
            partial(lib.vkEndCommandBuffer, commands),
        )
        self.send = partial(
            lib.vkQueueSubmit, queue, 1, ffi.addressof(self._submit), self.fences[0]
        )
