"""A model of Vulkan's memory hazards, run over the commands that the runtime submits.

Mesa runs commands one by one in coherent memory, so no result shows a missing barrier, and the
validation layer does not see the host. The model reads only Vulkan's calls, not the queue's own
bookkeeping. It takes a shader to read binding 0, and to read and write every other storage binding.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import vulkan as vk

from spvbuild.runtime.vulkan import (
    batch,
    descriptors,
    images,
    pipeline,
    queue,
    replay,
    timestamps,
    transfers,
)
from tests.runtime.weak import as_direct

COMPUTE, TRANSFER = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, vk.VK_PIPELINE_STAGE_TRANSFER_BIT
SHADER_READ = COMPUTE, vk.VK_ACCESS_SHADER_READ_BIT
SHADER_WRITE = COMPUTE, vk.VK_ACCESS_SHADER_WRITE_BIT
UNIFORM_READ = COMPUTE, vk.VK_ACCESS_UNIFORM_READ_BIT
TRANSFER_READ = TRANSFER, vk.VK_ACCESS_TRANSFER_READ_BIT
TRANSFER_WRITE = TRANSFER, vk.VK_ACCESS_TRANSFER_WRITE_BIT
HOST_READ = vk.VK_PIPELINE_STAGE_HOST_BIT, vk.VK_ACCESS_HOST_READ_BIT
HOST_WRITE = vk.VK_PIPELINE_STAGE_HOST_BIT, vk.VK_ACCESS_HOST_WRITE_BIT
BUFFERS = vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, vk.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER
TEXEL_BUFFERS = (
    vk.VK_DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER,
    vk.VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER,
)
WRITES = (SHADER_WRITE, TRANSFER_WRITE, HOST_WRITE)


class Range(NamedTuple):
    memory: object
    start: int
    end: int

    def part(self, offset, size):
        return Range(self.memory, self.start + offset, self.start + offset + size)

    def overlaps(self, other):
        return self.memory == other.memory and self.start < other.end and other.start < self.end


@dataclass
class Access:
    command: str
    range: Range
    use: tuple
    """(stage, access)."""
    submission: int = 0
    barriers: set = field(default_factory=set)
    """The (stages, accesses) that barriers have put after it."""

    def precedes(self, use):
        """After a read, to wait is enough. A write must also be made visible."""
        return any(
            stages & use[0] and (self.use not in WRITES or accesses & use[1])
            for stages, accesses in self.barriers
        )


class Model:
    """Stands for `vulkan.lib`. It must be there before the device is opened."""

    def __init__(self, monkeypatch):
        self.hazards, self.seen = [], set()
        self._ranges, self._sets, self._bound = {}, defaultdict(dict), {}
        self._recorded = defaultdict(list)
        self._accesses, self._undefined, self._fences = [], set(), {}
        self._submitted = self._finished = 0
        self._templates, self._events, self._callbacks = {}, {}, []
        for module in (batch, descriptors, images, pipeline, queue, replay, timestamps, transfers):
            monkeypatch.setattr(module, "lib", self)
        monkeypatch.setattr(pipeline, "_bind_sets", self.vkCmdBindDescriptorSets)
        monkeypatch.setattr(pipeline, "_dispatch", as_direct("vkCmdDispatch", self.vkCmdDispatch))
        barrier = as_direct("vkCmdPipelineBarrier", self.vkCmdPipelineBarrier)
        monkeypatch.setattr(batch, "_barrier", barrier)
        wrappers = ["vkBindBufferMemory", "vkBindImageMemory", "vkBeginCommandBuffer"]
        for name in [
            *wrappers,
            "vkCreateImageView",
            "vkCreateBufferView",
            "vkCreateDescriptorUpdateTemplate",
        ]:
            monkeypatch.setattr(vk, name, self._watched(name, getattr(vk, name)))
        monkeypatch.setattr(transfers, "_mapped", self._watched("host", transfers._mapped))

    def __getattr__(self, name):
        found = getattr(vk.lib, name)
        return self._watched(name, found) if name.startswith("vk") else found

    def vkGetDeviceProcAddr(self, device, name):
        type, name = f"PFN_{name.decode()}", name.decode()
        real = vk.ffi.cast(type, vk.lib.vkGetDeviceProcAddr(device, name.encode()))
        self._callbacks.append(vk.ffi.callback(type, self._watched(name, real)))
        return self._callbacks[-1]

    def _watched(self, name, call):
        note = getattr(Model, f"on_{name.removeprefix('vk')}", None)

        def watched(*arguments):
            result = call(*arguments)
            note(self, result, *arguments)
            return result

        return watched if note else call

    # Where things are.

    def on_BindBufferMemory(self, _, device, buffer, memory, offset):
        self._ranges[buffer] = Range(memory, offset, offset)

    def on_BindImageMemory(self, _, device, image, memory, offset):
        size = vk.vkGetImageMemoryRequirements(device, image).size
        self._ranges[image] = Range(memory, offset, offset + size)
        self._undefined.add(self._ranges[image])

    def on_CreateImageView(self, view, device, info, allocator):
        self._ranges[view] = self._ranges[info.image]

    def on_CreateBufferView(self, view, device, info, allocator):
        self._ranges[view] = self._ranges[info.buffer].part(info.offset, info.range)

    def on_CreateDescriptorUpdateTemplate(self, template, device, info, allocator):
        entries = info.pDescriptorUpdateEntries[0 : info.descriptorUpdateEntryCount]
        self._templates[template] = [(e.dstBinding, e.descriptorType, e.offset) for e in entries]

    def on_UpdateDescriptorSetWithTemplate(self, _, device, set, template, data):
        data = vk.ffi.from_buffer(data) if isinstance(data, bytes) else vk.ffi.cast("char *", data)
        for binding, type, offset in self._templates[template]:
            if type in TEXEL_BUFFERS:
                range = self._ranges[vk.ffi.cast("VkBufferView *", data + offset)[0]]
            elif type in BUFFERS:
                info = vk.ffi.cast("VkDescriptorBufferInfo *", data + offset)
                range = self._ranges[info.buffer].part(info.offset, info.range)
            else:
                range = self._ranges[
                    vk.ffi.cast("VkDescriptorImageInfo *", data + offset).imageView
                ]
            uses = [SHADER_READ, SHADER_WRITE] if binding else [SHADER_READ]
            uses = [UNIFORM_READ] if type == vk.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER else uses
            self._sets[set][binding] = [(range, use) for use in uses]

    # Commands, which take effect when they are submitted.

    def on_BeginCommandBuffer(self, _, commands, info):
        self._recorded[commands] = []

    def on_CmdBindDescriptorSets(self, _, commands, point, layout, first, count, sets, *dynamic):
        self._bound[commands] = list(sets[0:count])

    def on_CmdPushDescriptorSetWithTemplateKHR(self, _, commands, template, layout, number, data):
        self._sets[commands], self._bound[commands] = {}, [commands]
        self.on_UpdateDescriptorSetWithTemplate(None, None, commands, template, data)

    def on_CmdSetEvent(self, _, commands, event, stages):
        self._recorded[commands].append((self._set_event, event, stages))

    def on_CmdDispatch(self, _, commands, *groups):
        bindings = [uses for each in self._bound[commands] for uses in self._sets[each].values()]
        self._record(commands, "dispatch", *(use for uses in bindings for use in uses))

    def on_CmdCopyBuffer(self, _, commands, source, target, count, regions):
        source, target, regions = self._ranges[source], self._ranges[target], regions[0:count]
        reads = [(source.part(each.srcOffset, each.size), TRANSFER_READ) for each in regions]
        writes = [(target.part(each.dstOffset, each.size), TRANSFER_WRITE) for each in regions]
        self._record(commands, "copy", *reads, *writes)

    def on_CmdFillBuffer(self, _, commands, buffer, offset, size, value):
        self._record(commands, "fill", (self._ranges[buffer].part(offset, size), TRANSFER_WRITE))

    def on_CmdUpdateBuffer(self, _, commands, buffer, offset, size, data):
        self._record(commands, "update", (self._ranges[buffer].part(offset, size), TRANSFER_WRITE))

    def on_CmdCopyBufferToImage(self, _, commands, buffer, image, layout, count, region):
        read = self._texels(buffer, region), TRANSFER_READ
        self._record(commands, "copy to image", read, (self._ranges[image], TRANSFER_WRITE))

    def on_CmdCopyImageToBuffer(self, _, commands, image, layout, buffer, count, region):
        written = self._texels(buffer, region), TRANSFER_WRITE
        self._record(commands, "copy from image", (self._ranges[image], TRANSFER_READ), written)

    def on_CmdPipelineBarrier(self, _, commands, before, after, flags, count, barrier, *others):
        barrier = barrier if count else others[-1]
        masks = before, barrier.srcAccessMask, after, barrier.dstAccessMask
        if count:
            self._recorded[commands].append((self._barrier, *masks))
        else:
            self._undefined.discard(image := self._ranges[barrier.image])
            self._recorded[commands].append((self._transition, image, *masks))

    def on_CmdWriteTimestamp(self, _, commands, *query):
        self._recorded[commands].append((self._timestamp,))

    def on_CmdExecuteCommands(self, _, commands, count, secondary):
        self.seen.add("execute")
        self._recorded[commands] += self._recorded[secondary[0]]

    def on_QueueSubmit(self, _, queue, count, info, fence):
        self._fences[fence] = self._submitted = self._submitted + 1
        for run, *arguments in self._recorded[info.pCommandBuffers[0]]:
            run(*arguments)

    def on_WaitForFences(self, result, device, count, fences, *how):
        if result == vk.VK_SUCCESS:
            self._finished = max(self._finished, self._fences[fences[0]])

    def on_GetEventStatus(self, result, device, event):
        if result == vk.VK_EVENT_SET:
            self._finished = max(self._finished, self._events[event])

    def on_host(self, _, slot, offset, like):
        """The array that it maps may be read or written."""
        self.seen.add("host")
        range = Range(slot.block.memory, 0, 0).part(slot.offset + offset, like.nbytes)
        for earlier in (each for each in self._accesses if each.range.overlaps(range)):
            if earlier.submission > self._finished:
                self.hazards.append(f"the host did not wait for a {earlier.command}")
            elif earlier.use in WRITES and not all(map(earlier.precedes, [HOST_READ, HOST_WRITE])):
                self.hazards.append(f"the host cannot see a {earlier.command}")

    def _texels(self, buffer, region):
        """Of four bytes each."""
        size = 4 * region.imageExtent.width * region.imageExtent.height
        return self._ranges[buffer].part(region.bufferOffset, size)

    def _record(self, commands, name, *accesses):
        if self._undefined.intersection(range for range, _ in accesses):
            self.hazards.append(f"a {name} uses an image with no layout")
        self._recorded[commands].append((self._command, name, accesses))

    # The rules.

    def _command(self, name, accesses):
        self.seen.add(name)
        for range, use in accesses:
            for earlier in self._accesses:
                conflicts = use in WRITES or earlier.use in WRITES
                if conflicts and earlier.range.overlaps(range) and not earlier.precedes(use):
                    self.hazards.append(f"a {name} is not ordered after a {earlier.command}")
        for range, use in accesses:
            self._add(Access(name, range, use, self._submitted))

    def _add(self, access):
        """A later access of the same kind is at least as strict, so it replaces the earlier."""
        same = access.range, access.use
        self._accesses = [*(a for a in self._accesses if (a.range, a.use) != same), access]

    def _barrier(self, stages, accesses, *destination):
        for each in self._accesses:
            if each.use[0] & stages and (each.use not in WRITES or each.use[1] & accesses):
                each.barriers.add(destination)

    def _transition(self, image, stages, accesses, *destination):
        """It writes the image. Its barrier does not cover what was in that memory before."""
        self.seen.add("transition")
        for earlier in self._accesses:
            if earlier.range.overlaps(image) and not any(s & stages for s, _ in earlier.barriers):
                self.hazards.append(f"a transition is not ordered after a {earlier.command}")
        self._add(Access("transition", image, TRANSFER_WRITE, self._submitted, {destination}))

    def _set_event(self, event, stages):
        """The host learns of a write only if one barrier has both it and the event after that."""
        self._events[event] = self._submitted
        for earlier in self._accesses:
            if not any(s & stages and s & HOST_READ[0] for s, _ in earlier.barriers):
                self.hazards.append(f"an event does not follow a {earlier.command}")

    def _timestamp(self):
        """Work on its two sides must not overlap, or the time would be another launch's too."""
        self.seen.add("timestamp")
        for earlier in self._accesses:
            if not earlier.precedes(SHADER_WRITE):
                self.hazards.append(f"a {earlier.command} may run on past a timestamp")
