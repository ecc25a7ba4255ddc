"""A Vulkan device behind the runtime's interface."""

from __future__ import annotations

import atexit
import math
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any

from spvbuild.artifact.launch import MIN_LOOP_LIMIT
from spvbuild.errors import DeviceError
from spvbuild.runtime.device.interface import (
    Device,
    Limits,
    Measurement,
    Pipeline,
    Shader,
    Span,
    Step,
)
from spvbuild.runtime.device.views import View, copy_runs
from spvbuild.runtime.vulkan.forks import skip_exit_handlers_in_children
from spvbuild.runtime.vulkan.logical import Logical
from spvbuild.runtime.vulkan.memory import Slot
from spvbuild.runtime.vulkan.needs import unmet_requirements
from spvbuild.runtime.vulkan.physical import Physical, physical_devices
from spvbuild.runtime.vulkan.pipeline import VulkanPipeline
from spvbuild.runtime.vulkan.queue import Queue
from spvbuild.runtime.vulkan.reentry import at_rest, reentrant

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from spvbuild.runtime.device.texels import Texels
    from spvbuild.runtime.vulkan.images import VulkanImage
    from spvbuild.runtime.vulkan.strided import StridedCopies

MOST_RUNS = 1024
"""A view in more is copied by a shader."""
_few_runs = lru_cache(64)(copy_runs)
_FORKED = (
    "Vulkan does not survive a fork, and this process's parent had started it;"
    ' use multiprocessing.get_context("spawn")'
)


def find_devices() -> list[Device]:
    skip_exit_handlers_in_children()
    return [VulkanDevice(physical) for physical in physical_devices()]


class VulkanDevice(Device):
    def __init__(self, physical: Physical, may_map_arrays: bool = True) -> None:
        """Without `may_map_arrays`, transfers are staged as on a discrete GPU."""
        self.physical, self._may_map_arrays = physical, may_map_arrays
        self.name, self.kind, self.driver = physical.name, physical.kind, physical.driver()
        self.subgroup_size = physical.properties("VkPhysicalDeviceSubgroupProperties").subgroupSize
        self.has_timestamps = physical.timestamp_bits > 0
        limits = physical.limits
        self.limits = Limits(
            list(limits.maxComputeWorkGroupCount),
            {"storage": limits.maxStorageBufferRange, "uniform": limits.maxUniformBufferRange},
            {
                "storage": limits.minStorageBufferOffsetAlignment,
                "uniform": limits.minUniformBufferOffsetAlignment,
            },
            MIN_LOOP_LIMIT if physical.may_cut_loops else 0,
        )
        self.settings = None  # Each launch reads it, and finds it sooner here than in the class.
        self._opened: dict[None, Logical] = {}
        self._opening = threading.RLock()
        self._process = os.getpid()

    @cached_property
    def logical(self) -> Logical:
        """Opened on first use, so that listing devices wakes none."""
        return self._open()

    @cached_property
    def queue(self) -> Queue:
        return self.logical.queue

    @cached_property
    def is_held(self) -> Callable[[], bool]:
        return self.queue.is_held

    @reentrant
    def run(self, step: Step) -> None:
        step()

    @reentrant
    def exclusively(self, calls: Step) -> None:
        with self.queue.lock:
            at_rest(self.queue, calls)

    def has(self, feature: str) -> bool:
        return feature in self.logical.features.names

    @reentrant
    def allocate(self, nbytes: int, near_host: bool = False) -> Slot:
        logical = self.logical
        with logical.queue.lock:
            return (logical.host_pool if near_host else logical.pool).take(nbytes)

    @reentrant
    def allocate_image(self, texels: Texels) -> VulkanImage:
        from spvbuild.runtime.vulkan.images import VulkanImage

        logical = self.logical
        with logical.queue.lock:
            logical.destroy_discarded()
            image = VulkanImage(self, texels)
        logical.queue.keep_up()
        return image

    @reentrant
    def write(self, memory: Slot, offset: int, array: NDArray[Any]) -> None:
        if array.nbytes:
            self.logical.transfers.write(memory, offset, array)

    @reentrant
    def read(self, memory: Slot, offset: int, out: NDArray[Any]) -> None:
        if out.nbytes:
            self.logical.transfers.read(memory, offset, out)

    def copier(self, source: Slot, seen: View, target: Slot, written: View) -> Step:
        axes = max(seen.scattered_axes(), written.scattered_axes())
        is_scattered = math.prod(seen.shape[:axes]) > MOST_RUNS
        if is_scattered and (step := self._strided.copier(source, seen, target, written)):
            return step
        runs = (copy_runs if is_scattered else _few_runs)(seen, written, axes)
        return partial(self._queue, self.logical.transfers.copy, source, target, runs)

    def copy_texels(self, image: VulkanImage, span: Span, into_image: bool) -> None:
        self._queue(image.copy, span, into_image)

    def clear(self, memory: Slot, nbytes: int) -> None:
        if nbytes:
            self._queue(self.logical.transfers.clear, memory, nbytes)

    @reentrant
    def compile(self, shader: Shader) -> Pipeline:
        with self.logical.queue.lock:
            self.logical.destroy_discarded()
        return VulkanPipeline(self, shader)

    def lacks(self, shader: Shader) -> list[str]:
        return unmet_requirements(shader, self)

    def matrix_shape(self, a: str, b: str, accumulator: str) -> tuple[int, int, int]:
        return self.logical.features.matrix_shapes.get((a, b, accumulator), (0, 0, 0))

    def wait(self) -> None:
        if self._opened:
            self._wait()

    @reentrant
    def record(self, steps: Sequence[Step]) -> Step:
        from spvbuild.runtime.vulkan.replay import Replay

        return Replay(self.logical, self.physical, steps)

    @reentrant
    def measure(self, step: Step) -> Measurement:
        from spvbuild.runtime.vulkan.timestamps import Timestamps

        return Timestamps(self.logical, self.physical, step)

    @cached_property
    def _strided(self) -> StridedCopies:
        from spvbuild.runtime.vulkan.strided import StridedCopies

        return StridedCopies(self)

    @reentrant
    def _wait(self) -> None:
        self.queue.wait()

    def _queue(self, record: Callable[..., None], *arguments: Any) -> None:
        queue = self.logical.queue
        with queue.lock:
            record(*arguments)
        queue.keep_up()

    def _open(self) -> Logical:
        if os.getpid() != self._process:
            raise DeviceError(_FORKED)
        with self._opening:
            if not self._opened:
                # A finalizer may open the device meanwhile, and then its arrays must stay valid.
                logical = Logical(self.physical, self._may_map_arrays)
                logical = self._opened.setdefault(None, logical)
                atexit.register(self._finish)
                if hasattr(os, "register_at_fork"):  # Not on Windows.
                    os.register_at_fork(after_in_child=lambda: logical.queue.refuse(_FORKED))
            return self._opened[None]

    def _finish(self) -> None:
        with suppress(DeviceError):
            self.logical.queue.prepare_for_exit()
