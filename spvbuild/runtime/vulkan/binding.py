"""A pipeline with its buffers, and the recording of one launch."""

from __future__ import annotations

from typing import TYPE_CHECKING

from spvbuild.runtime.device import Binding, Groups
from spvbuild.runtime.unbroken import Finalized
from spvbuild.runtime.vulkan.api import ffi, lib, vk

if TYPE_CHECKING:
    from spvbuild.runtime.vulkan.memory import Slot
    from spvbuild.runtime.vulkan.pipeline import VulkanPipeline
    from spvbuild.runtime.vulkan.sets import Sets

_COMPUTE_STAGE = vk.VK_SHADER_STAGE_COMPUTE_BIT
_COMPUTE = vk.VK_PIPELINE_BIND_POINT_COMPUTE
_NULL = ffi.NULL
_bind_pipeline, _bind_sets = lib.vkCmdBindPipeline, lib.vkCmdBindDescriptorSets
_push_constants, _dispatch = lib.vkCmdPushConstants, lib.vkCmdDispatch


class VulkanBinding(Finalized, Binding):
    def __init__(
        self,
        pipeline: VulkanPipeline,
        sets: Sets,
        reads: list[Slot],
        writes: list[Slot],
        spans: object = (),
    ) -> None:
        self.__del__ = sets.retire
        self._pipeline, self._queue, self._layout = pipeline, pipeline.queue, pipeline.layout
        self._sets, self._reads, self._writes = sets, reads, writes

    def dispatch(self, push: bytes, groups: Groups) -> None:
        queue = self._queue
        with queue.lock:
            commands = queue.commands
            if queue.bound is self:
                queue.count += 1
                queue.barrier()
            else:
                pipeline, sets = self._pipeline, self._sets
                sets.batch = queue.open_batch
                queue.order(self._reads, self._writes)
                queue.kernels[pipeline.name] = None
                _bind_pipeline(commands, _COMPUTE, pipeline.pipeline)
                if count := sets.count:
                    _bind_sets(commands, _COMPUTE, self._layout, 0, count, sets.handles, 0, _NULL)
                queue.bound = self
            if push:
                _push_constants(commands, self._layout, _COMPUTE_STAGE, 0, len(push), push)
            _dispatch(commands, *groups)
        if queue.count >= queue.look_at:
            queue.launched()
