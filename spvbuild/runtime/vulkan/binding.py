"""A pipeline with its buffers, and the recording of one launch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from spvbuild.runtime.device.interface import Binding, Groups, Span
from spvbuild.runtime.device.unbroken import Finalized
from spvbuild.runtime.vulkan.api import ffi, lib, vk
from spvbuild.runtime.vulkan.costs import BUDGET, Cost

if TYPE_CHECKING:
    from spvbuild.runtime.vulkan.memory import Slot
    from spvbuild.runtime.vulkan.pipeline import VulkanPipeline
    from spvbuild.runtime.vulkan.sets import Sets

_COMPUTE_STAGE = vk.VK_SHADER_STAGE_COMPUTE_BIT
_COMPUTE = vk.VK_PIPELINE_BIND_POINT_COMPUTE
_NULL = ffi.NULL
_from_bytes = int.from_bytes
_bind_pipeline, _bind_sets = lib.vkCmdBindPipeline, lib.vkCmdBindDescriptorSets
_push_constants, _dispatch = lib.vkCmdPushConstants, lib.vkCmdDispatch


class VulkanBinding(Finalized, Binding):
    def __init__(
        self,
        pipeline: VulkanPipeline,
        sets: Sets,
        reads: list[Slot],
        writes: list[Slot],
        spans: Sequence[Any],
    ) -> None:
        self.__del__ = sets.retire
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
                if self.blocks and queue.segment:
                    queue.segment.watch(self, push, groups)
            if (load := queue.load + cost.seconds) > BUDGET:
                queue.charge(cost)
            else:  # The same, without the call.
                queue.load = load
                queue.costs.append(cost)
            commands = queue.commands
            if queue.bound is self:
                queue.count += 1
                queue.barrier()
            else:
                pipeline, sets = self._pipeline, self._sets
                sets.batch = queue.open_batch
                queue.order(self._reads, self._writes)
                queue.push = b""
                queue.binding = self
                _bind_pipeline(commands, _COMPUTE, pipeline.pipeline)
                if count := sets.count:
                    _bind_sets(commands, _COMPUTE, self._layout, 0, count, sets.handles, 0, _NULL)
                queue.bound = self
            if push != queue.push:
                try:
                    queue.push = push
                    _push_constants(commands, self._layout, _COMPUTE_STAGE, 0, len(push), push)
                except BaseException:
                    queue.bound = None  # After a Ctrl-C, the next launch sets all of its state.
                    raise
            x, y, z = groups
            _dispatch(commands, x, y, z)
        if queue.count >= queue.look_at:
            queue.launched()

    def bind_again(self, commands: Any, push: bytes) -> None:
        """Restores the state that `dispatch` sets in a command buffer."""
        _bind_pipeline(commands, _COMPUTE, self._pipeline.pipeline)
        if count := self._sets.count:
            _bind_sets(commands, _COMPUTE, self._layout, 0, count, self._sets.handles, 0, _NULL)
        if push:
            _push_constants(commands, self._layout, _COMPUTE_STAGE, 0, len(push), push)


def _nbytes(span: Any) -> int:
    """Of a buffer, an image or a sampler."""
    return span[2] if type(span) is Span else span[0].nbytes if span[0] else 0
