"""A pipeline with its buffers, and the recording of one launch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

from spvbuild.runtime.device.finalizers import clean_up_after
from spvbuild.runtime.device.interface import Binding, Groups, Span
from spvbuild.runtime.vulkan.allocator import Slot
from spvbuild.runtime.vulkan.api import ffi, lib, vk
from spvbuild.runtime.vulkan.costs import BUDGET, Cost
from spvbuild.runtime.vulkan.descriptors import DescriptorSets
from spvbuild.runtime.vulkan.launch_classes import LaunchClasses
from spvbuild.runtime.vulkan.queue import Queue

_COMPUTE_STAGE = vk.VK_SHADER_STAGE_COMPUTE_BIT
_COMPUTE = vk.VK_PIPELINE_BIND_POINT_COMPUTE
_NULL = ffi.NULL
_from_bytes = int.from_bytes
_bind_pipeline, _bind_sets = lib.vkCmdBindPipeline, lib.vkCmdBindDescriptorSets
_push_constants, _dispatch = lib.vkCmdPushConstants, lib.vkCmdDispatch


class _Pipeline(Protocol):
    queue: Queue
    classes: LaunchClasses
    pipeline: Any
    layout: Any


class VulkanBinding(Binding):
    """A pipeline with its descriptor sets, and the memory that its launches read and write."""

    def __init__(
        self,
        pipeline: _Pipeline,
        sets: DescriptorSets,
        reads: list[Slot],
        writes: list[Slot],
        spans: Sequence[Any],
    ) -> None:
        clean_up_after(self, sets.retire)
        self._pipeline, self._queue, self._layout = pipeline, pipeline.queue, pipeline.layout
        self._sets, self._reads, self._writes = sets, reads, writes
        self._sizes = tuple([_nbytes(span).bit_length() for span in spans])
        self._class: tuple[Groups | None, int, int, Any] = (None, 0, 0, None)
        """The latest launch's groups and `LaunchClass`, unless uniform blocks have a say in it."""
        self.blocks = [
            (spans[at][0], 8 * spans[at][1], (1 << 8 * nbytes) - 1, first_bit)
            for at, first_bit, nbytes in pipeline.classes.blocks
        ]
        """For each uniform block: its slot, its shift and mask in that slot's head, and its first
        bit among the launch's scalars."""

    def cost(self, push: bytes, groups: Groups) -> Cost:
        """Return the estimated time of a launch."""
        scalars = _from_bytes(push, "little")
        for slot, shift, mask, first_bit in self.blocks:
            scalars |= (slot.head >> shift & mask) << first_bit
        mask, bits, cost = self._pipeline.classes.find(self._sizes, groups, scalars)
        if not self.blocks:
            self._class = groups, mask, bits, cost
        return cost

    def dispatch(self, push: bytes, groups: Groups) -> None:
        queue = self._queue
        grid, mask, bits, cost = self._class
        with queue.lock:
            if groups is not grid or _from_bytes(push, "little") & mask != bits:
                cost = self.cost(push, groups)
                if self.blocks:
                    queue.encoder.note_uniform_blocks(self, push, groups)
            encoder = queue.encoder
            if (seconds := encoder.seconds + cost.seconds) > BUDGET:
                queue.charge(cost)
                encoder = queue.encoder
            else:  # The same, without the call.
                encoder.seconds = seconds
                encoder.costs.append(cost)
            commands = encoder.commands
            if encoder.bound is self:
                encoder.count += 1
                encoder.barrier()
            else:
                pipeline, sets = self._pipeline, self._sets
                sets.batch = encoder.number
                encoder.order(self._reads, self._writes)
                encoder.push = b""
                encoder.binding = self
                _bind_pipeline(commands, _COMPUTE, pipeline.pipeline)
                if count := sets.count:
                    _bind_sets(commands, _COMPUTE, self._layout, 0, count, sets.handles, 0, _NULL)
                encoder.bound = self
            if push != encoder.push:
                try:
                    encoder.push = push
                    _push_constants(commands, self._layout, _COMPUTE_STAGE, 0, len(push), push)
                except BaseException:
                    encoder.bound = None  # After a Ctrl-C, the next launch sets all of its state.
                    raise
            x, y, z = groups
            _dispatch(commands, x, y, z)
        if encoder.count >= encoder.check_at:
            queue.launched()

    def bind_again(self, commands: Any, push: bytes) -> None:
        """Restore the state that `dispatch` sets in a command buffer."""
        _bind_pipeline(commands, _COMPUTE, self._pipeline.pipeline)
        if count := self._sets.count:
            _bind_sets(commands, _COMPUTE, self._layout, 0, count, self._sets.handles, 0, _NULL)
        if push:
            _push_constants(commands, self._layout, _COMPUTE_STAGE, 0, len(push), push)


def _nbytes(span: Any) -> int:
    """Return the size of a buffer or an image, and 0 for a sampler."""
    return span[2] if type(span) is Span else span[0].nbytes if span[0] else 0
