"""Compute pipelines, and the recording of one launch."""

from __future__ import annotations

from functools import partial
from typing import Any

from spvbuild.artifact.manifest import BUFFERS
from spvbuild.runtime.device.float_controls import with_float_controls
from spvbuild.runtime.device.interface import Binding, Groups, Pipeline, Shader
from spvbuild.runtime.device.specialization import with_defaults
from spvbuild.runtime.vulkan.api import as_argument, direct, ffi, lib, vk, vulkan_errors
from spvbuild.runtime.vulkan.batch import Encoder
from spvbuild.runtime.vulkan.costs import BUDGET, Cost, LaunchClasses
from spvbuild.runtime.vulkan.descriptors import COMPUTE, COMPUTE_STAGE, Descriptors
from spvbuild.runtime.vulkan.images import describe
from spvbuild.runtime.vulkan.logical import Handles, VulkanDeviceBase
from spvbuild.runtime.vulkan.pipeline_cache import create_cached
from spvbuild.runtime.vulkan.queue import reentrant
from spvbuild.runtime.vulkan.requirements import check_requirements, subgroup_request

_FULL_SUBGROUPS = 0x2  # The `vulkan` package has no value for this flag of a shader stage.
_NULL = ffi.NULL
_NO_CLASS: tuple[int, int, Any] = (0, 1, None)
_from_bytes, _bit_length = int.from_bytes, int.bit_length
_bind_pipeline, _bind_sets = direct(lib.vkCmdBindPipeline), lib.vkCmdBindDescriptorSets
_push_constants, _dispatch = direct(lib.vkCmdPushConstants), direct(lib.vkCmdDispatch)


class VulkanPipeline(Pipeline):
    """A compute pipeline with its layout and its descriptors."""

    def __init__(self, device: VulkanDeviceBase, shader: Shader) -> None:
        check_requirements(shader, device)
        self.device, self._shader = device, shader
        self.queue, self._handle, owned = device.logical.queue, device.logical.handle, Handles()
        device.logical.discard_after(self, owned)
        self.classes = LaunchClasses(shader)
        self._has_images = any(each.kind not in BUFFERS for each in shader.entry.resources)
        with vulkan_errors(f"{device.name} cannot build a pipeline for {shader.name}"):
            self.descriptors = Descriptors(device, shader, owned)
            self.layout = as_argument(self.descriptors.layout)
            self.pipeline = as_argument(owned.add("Pipeline", self._create(shader)))

    def bind(self, extents: tuple[Any, ...], groups: Groups) -> Binding:
        if not self._has_images:
            return VulkanBinding(self, extents, extents, groups)
        sizes = [each if type(each) is int else getattr(each[0], "nbytes", 0) for each in extents]
        return VulkanBinding(self, self._with_image_descriptors(extents), tuple(sizes), groups)

    def bind_again(self, encoder: Encoder, descriptors: Any) -> None:
        """Restore the state that a launch sets in a command buffer."""
        _bind_pipeline(encoder.handle, COMPUTE, self.pipeline)
        if push := self.descriptors.push:
            push(encoder.handle, self.descriptors.template, self.layout, 0, descriptors)
        else:
            self.bind_sets(encoder, descriptors)
        if data := encoder.push:
            _push_constants(encoder.handle, self.layout, COMPUTE_STAGE, 0, len(data), data)

    def bind_sets(self, encoder: Encoder, sets: Any) -> None:
        """Bind the descriptor sets of a launch."""
        if count := self.descriptors.set_count:
            _bind_sets(encoder.commands, COMPUTE, self.descriptors.layout, 0, count, sets, 0, _NULL)

    @reentrant
    def _with_image_descriptors(self, extents: tuple[Any, ...]) -> tuple[Any, ...]:
        def entry(at: int, extent: Any) -> Any:
            return (
                extent if type(extent) is int else describe(self.device, self._shader, extents, at)
            )

        with self.queue.lock:
            return tuple(map(entry, range(len(extents)), extents))

    def _create(self, shader: Shader) -> Any:
        spirv = with_float_controls(shader, self.device).spirv
        if self.device.physical.is_subset:
            spirv = with_defaults(spirv, shader.constants)
        module_info = vk.VkShaderModuleCreateInfo(codeSize=len(spirv), pCode=spirv)
        entries = [
            vk.VkSpecializationMapEntry(id, 8 * at, len(value))
            for at, (id, value) in enumerate(shader.constants.items())
        ]
        data = ffi.from_buffer(b"".join(value.ljust(8) for value in shader.constants.values()))
        constants = vk.VkSpecializationInfo(
            pMapEntries=entries or None, dataSize=len(data), pData=data
        )
        subgroups = subgroup_request(shader, self.device)
        size = vk.VkPipelineShaderStageRequiredSubgroupSizeCreateInfo(
            requiredSubgroupSize=subgroups.size
        )
        module = vk.vkCreateShaderModule(self._handle, module_info, None)
        try:
            stage = vk.VkPipelineShaderStageCreateInfo(
                pNext=ffi.addressof(size) if subgroups.size else None,
                flags=_FULL_SUBGROUPS * subgroups.full,
                stage=COMPUTE_STAGE,
                module=module,
                pName=shader.entry.name,
                pSpecializationInfo=constants if entries else None,
            )
            info = vk.VkComputePipelineCreateInfo(stage=stage, layout=self.descriptors.layout)
            options = shader.entry.name, shader.constants, subgroups
            return create_cached(self.device, spirv, options, partial(self._compile, info))
        finally:
            lib.vkDestroyShaderModule(self._handle, module, _NULL)

    def _compile(self, info: Any, cache: Any) -> Any:
        made = ffi.new("VkPipeline[1]")
        vk.vkCreateComputePipelines(self._handle, cache, 1, [info], None, made)
        return made[0]


class VulkanBinding(Binding):
    """A pipeline with a grid and the sizes of its resources, which records launches."""

    __slots__ = ("_class", "_extents", "_groups", "_pipeline", "_queue", "_sizes")

    def __init__(
        self,
        pipeline: VulkanPipeline,
        extents: tuple[Any, ...],
        sizes: tuple[int, ...],
        groups: Groups,
    ) -> None:
        """`extents` has each buffer's size, and the words of each other descriptor."""
        self._pipeline, self._queue = pipeline, pipeline.queue
        self._extents, self._groups = extents, groups
        self._sizes = (*map(_bit_length, sizes + groups),)
        self._class = _NO_CLASS
        """The latest launch's `LaunchClass`, unless uniform blocks have a say in it."""

    def dispatch(self, memories: tuple[Any, ...], offsets: tuple[int, ...], push: bytes) -> None:
        queue, pipeline = self._queue, self._pipeline
        mask, bits, cost = self._class
        with queue.lock:
            if (scalars := _from_bytes(push, "little")) & mask != bits:
                if pipeline.classes.blocks:
                    cost = self._cost_with_blocks(memories, offsets, scalars)
                else:
                    _, _, cost = self._class = pipeline.classes.find(self._sizes, scalars)
            encoder = queue.encoder
            if (seconds := encoder.seconds + cost.seconds) > BUDGET:
                queue.charge(cost)
                encoder = queue.encoder
            else:  # The same, without the call.
                encoder.seconds = seconds
                encoder.costs.append(cost)
            commands = encoder.handle
            try:
                is_bound = encoder.bound is self and encoder.offsets == offsets
                if is_bound and encoder.memories == memories:
                    encoder.count += 1
                    encoder.barrier()
                else:
                    descriptors = pipeline.descriptors
                    reads, writes, entries = descriptors.describe(memories, offsets, self._extents)
                    if not (push_descriptors := descriptors.push):
                        entries = descriptors.set_count and descriptors.sets_for(entries, encoder)
                    encoder.order(reads, writes)
                    if encoder.pipeline is pipeline:
                        encoder.state = pipeline, entries
                    else:
                        encoder.push = b""
                        encoder.state, encoder.pipeline = (pipeline, entries), pipeline
                        _bind_pipeline(commands, COMPUTE, pipeline.pipeline)
                    if push_descriptors:
                        push_descriptors(
                            commands, descriptors.template, pipeline.layout, 0, entries
                        )
                    else:
                        pipeline.bind_sets(encoder, entries)
                    encoder.bound, encoder.memories, encoder.offsets = self, memories, offsets
                if push != encoder.push:
                    encoder.push = push
                    _push_constants(commands, pipeline.layout, COMPUTE_STAGE, 0, len(push), push)
            except BaseException:
                # After a Ctrl-C, the next launch sets all of its state.
                encoder.bound = encoder.pipeline = None
                raise
            x, y, z = self._groups
            _dispatch(commands, x, y, z)
        if encoder.count >= encoder.check_at:
            queue.launched()

    def _cost_with_blocks(self, memories: Any, offsets: Any, scalars: int) -> Cost:
        """Return the estimated time of a launch whose uniform blocks count as scalars."""
        classes = self._pipeline.classes
        blocks = [(memories[at], offsets[at], *rest) for at, *rest in classes.blocks]
        find_cost = partial(_cost_of, classes, self._sizes, blocks, scalars)
        self._queue.encoder.note_uniform_blocks(find_cost, [slot for slot, *_ in blocks])
        return find_cost()


def _cost_of(classes: LaunchClasses, sizes: Any, blocks: list[Any], scalars: int) -> Cost:
    for slot, offset, first_bit, nbytes in blocks:
        scalars |= (slot.head >> 8 * offset & (1 << 8 * nbytes) - 1) << first_bit
    return classes.find(sizes, scalars)[2]
