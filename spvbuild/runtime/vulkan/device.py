"""A Vulkan device behind the runtime's interface."""

from __future__ import annotations

import atexit
import os
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from spvbuild.artifact.checks import LEAST_LOOP_LIMIT
from spvbuild.errors import DeviceError
from spvbuild.runtime.device import Device, Limits, Pipeline, Shader
from spvbuild.runtime.vulkan.float_modes import asking_only_what_is_there
from spvbuild.runtime.vulkan.logical import Logical
from spvbuild.runtime.vulkan.memory import Slot
from spvbuild.runtime.vulkan.physical import Physical, physical_devices
from spvbuild.runtime.vulkan.pipeline import VulkanPipeline

if TYPE_CHECKING:
    from numpy.typing import NDArray

_FORKED = (
    "Vulkan does not survive a fork, and this process's parent had started it;"
    ' use multiprocessing.get_context("spawn")'
)


def find_devices() -> list[Device]:
    return [VulkanDevice(physical) for physical in physical_devices()]


class VulkanDevice(Device):
    def __init__(self, physical: Physical, may_map_arrays: bool = True) -> None:
        """Without `may_map_arrays`, transfers are staged as on a discrete GPU."""
        self.physical, self._may_map_arrays = physical, may_map_arrays
        self.name, self.kind, self.driver = physical.name, physical.kind, physical.driver()
        limits = physical.limits
        self.limits = Limits(
            list(limits.maxComputeWorkGroupCount),
            {"storage": limits.maxStorageBufferRange, "uniform": limits.maxUniformBufferRange},
            {
                "storage": limits.minStorageBufferOffsetAlignment,
                "uniform": limits.minUniformBufferOffsetAlignment,
            },
            LEAST_LOOP_LIMIT if physical.may_cut_loops else 0,
        )
        self._logical: Logical | None = None
        self._opening = threading.Lock()
        self._process = os.getpid()

    @property
    def logical(self) -> Logical:
        """Opened on first use, so that listing devices wakes none."""
        return self._logical or self._open()

    def has(self, feature: str) -> bool:
        return feature in self.logical.features.names

    def allocate(self, nbytes: int, near_host: bool = False) -> Slot:
        logical = self.logical
        with logical.queue.lock:
            return (logical.host_pool if near_host else logical.pool).take(nbytes)

    def release(self, memory: Slot) -> None:
        memory.release()

    def write(self, memory: Slot, offset: int, array: NDArray[Any]) -> None:
        logical = self.logical
        if array.nbytes:
            with logical.queue.lock:
                logical.transfers.write(memory, offset, array)

    def read(self, memory: Slot, offset: int, out: NDArray[Any]) -> None:
        logical = self.logical
        if out.nbytes:
            with logical.queue.lock:
                logical.transfers.read(memory, offset, out)

    def copy(self, source: Slot, target: Slot, runs: NDArray[Any]) -> None:
        with self.logical.queue.lock:
            self.logical.transfers.copy(source, target, runs)

    def clear(self, memory: Slot, nbytes: int) -> None:
        if nbytes:
            with self.logical.queue.lock:
                self.logical.transfers.clear(memory, nbytes)

    def compile(self, shader: Shader) -> Pipeline:
        with self.logical.queue.lock:
            self.logical.destroy_discarded()
        return VulkanPipeline(self, asking_only_what_is_there(shader, self.has))

    def wait(self) -> None:
        if logical := self._logical:
            with logical.queue.lock:
                logical.queue.wait()

    def _open(self) -> Logical:
        if os.getpid() != self._process:
            raise DeviceError(_FORKED)
        with self._opening:
            if self._logical is None:
                self._logical = logical = Logical(self.physical, self._may_map_arrays)
                atexit.register(self._finish)
                if hasattr(os, "register_at_fork"):  # Not on Windows.
                    os.register_at_fork(after_in_child=lambda: logical.queue.refuse(_FORKED))
            return self._logical

    def _finish(self) -> None:
        """The driver must be idle when the process unloads it. The system frees the rest."""
        with suppress(DeviceError):
            self.wait()
