"""A device whose commands take whatever time a test says, on a clock of its own."""

from collections import defaultdict

import vulkan as vk

from spvbuild.runtime.vulkan import batch, pipeline, queue, replay, transfers
from tests.runtime.weak import as_direct

HOST_SECONDS = 3e-6
"""What any call to Vulkan takes."""


class VirtualGpu:
    """Stands for `vulkan.lib` and the queue's clock. The commands also run on the real device.

    `launch_seconds` is given a launch's push constants and its number of workgroups.
    """

    def __init__(self, monkeypatch, launch_seconds):
        self.launch_seconds, self.seconds_per_byte = launch_seconds, 0.0
        self.now = self.waited = self._idle_from = 0.0
        self.submissions = []
        """For each, the seconds of every command that took any."""
        self._recorded, self._push, self._done_at = defaultdict(list), b"", {}
        for module in (batch, queue, replay, transfers):
            monkeypatch.setattr(module, "lib", self)
        monkeypatch.setattr(
            pipeline, "_push_constants", as_direct("vkCmdPushConstants", self.vkCmdPushConstants)
        )
        monkeypatch.setattr(pipeline, "_dispatch", as_direct("vkCmdDispatch", self.vkCmdDispatch))
        monkeypatch.setattr(queue, "perf_counter", lambda: self.now)
        monkeypatch.setattr(queue.Queue, "_submit_soon", lambda _: True)  # No thread, no real time.

    def __getattr__(self, name):
        return getattr(vk.lib, name)

    def longest_shared(self):
        """The seconds of the longest submission that has more than one command."""
        return max((sum(each) for each in self.submissions if each[1:]), default=0)

    def vkCmdPushConstants(self, *arguments):
        self._push = vk.ffi.buffer(arguments[-1], arguments[-2])[:]
        vk.lib.vkCmdPushConstants(*arguments)

    def vkCmdDispatch(self, commands, x, y, z):
        self.now += HOST_SECONDS
        self._recorded[commands].append(lambda p=self._push: self.launch_seconds(p, x * y * z))
        vk.lib.vkCmdDispatch(commands, x, y, z)

    def vkCmdCopyBuffer(self, commands, source, target, count, regions):
        nbytes = sum(region.size for region in regions)
        self._recorded[commands].append(lambda: nbytes * self.seconds_per_byte)
        vk.lib.vkCmdCopyBuffer(commands, source, target, count, regions)

    def vkCmdFillBuffer(self, commands, buffer, offset, nbytes, value):
        self._recorded[commands].append(lambda: nbytes * self.seconds_per_byte)
        vk.lib.vkCmdFillBuffer(commands, buffer, offset, nbytes, value)

    def vkCmdExecuteCommands(self, commands, count, secondary):
        self._recorded[commands] += self._recorded[secondary[0]]
        vk.lib.vkCmdExecuteCommands(commands, count, secondary)

    def vkQueueSubmit(self, handle, count, info, fence):
        self.now += HOST_SECONDS
        seconds = [each() for each in self._recorded.pop(info.pCommandBuffers[0], [])]
        self.submissions.append(list(filter(None, seconds)))
        self._done_at[fence] = self._idle_from = max(self._idle_from, self.now) + sum(seconds)
        return vk.lib.vkQueueSubmit(handle, count, info, fence)

    def vkGetFenceStatus(self, device, fence):
        return vk.VK_SUCCESS if self._done_at[fence] <= self.now else vk.VK_NOT_READY

    def vkGetEventStatus(self, device, event):
        self.now += 100 * HOST_SECONDS
        return vk.VK_EVENT_RESET

    def vkWaitForFences(self, device, count, fences, every, nanoseconds):
        left = max(self._done_at[fences[0]] - self.now, 0)
        self.waited += min(left, nanoseconds / 1e9)
        self.now += min(left, nanoseconds / 1e9)
        if left > nanoseconds / 1e9:
            return vk.VK_TIMEOUT
        return vk.lib.vkWaitForFences(device, count, fences, every, 1 << 40)
