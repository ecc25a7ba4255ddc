"""Maps a Vulkan device's memory into CUDA, through NVIDIA's `cuda-bindings`.

An ordinary CUDA allocation cannot be imported into Vulkan. So arrays lie in blocks that Vulkan can
export, and CUDA imports a whole block when one of its arrays is first shared.
"""

from __future__ import annotations

import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from spvbuild.errors import DeviceError
from spvbuild.runtime.vulkan.allocator import OPAQUE_FD, Block, Slot
from spvbuild.runtime.vulkan.api import ffi, lib, structure, vk, vulkan_errors
from spvbuild.runtime.vulkan.physical import PhysicalDevice

_DEFAULT_STREAMS = (None, 1, 2)
"""How `__cuda_array_interface__` names no stream, and a context's own default streams."""


class CudaContext:
    """The primary CUDA context of a card, which PyTorch, CuPy, JAX and Numba all use."""

    def __init__(self, physical: PhysicalDevice, device: Any) -> None:
        self._name, self._device = physical.name, device
        try:
            self._driver: Any = importlib.import_module("cuda.bindings.driver")
            self._call("cuInit", 0)
        except (ImportError, RuntimeError) as error:
            raise DeviceError(f"CUDA cannot start: {error}") from None
        identifiers = physical.properties("VkPhysicalDeviceIDProperties")
        wanted = bytes(ffi.buffer(identifiers.deviceUUID))
        cards = [self._call("cuDeviceGet", at) for at in range(self._call("cuDeviceGetCount"))]
        uuids = [self._call("cuDeviceGetUuid", card).bytes for card in cards]
        if wanted not in uuids:
            raise DeviceError(f"CUDA does not see {self._name}; check CUDA_VISIBLE_DEVICES")
        self._contexts: dict[int, Any] = {}
        self._ordinal = uuids.index(wanted)
        self._pointers: dict[Block, int] = {}

    def pointer(self, slot: Slot) -> int:
        """Return CUDA's address of a slot. Hold the queue's lock."""
        if slot.block not in self._pointers:
            self._import(slot.block)
        return self._pointers[slot.block] + slot.offset

    def wait(self) -> None:
        """Wait for all of CUDA's queued work on the card."""
        # A context that has failed runs nothing more, and tells the library whose work it was.
        with suppress(DeviceError), self._current(self._ordinal):
            self._call("cuCtxSynchronize")

    def copy(self, source: int, stream: int | None, target: int, nbytes: int) -> None:
        """Copy between two CUDA addresses, after the work that is queued on the source."""
        ordinal = self._driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        with self._current(self._ordinal):
            with self._current(int(self._call("cuPointerGetAttribute", ordinal, source))):
                if stream not in _DEFAULT_STREAMS:
                    self._call("cuStreamSynchronize", stream)
                self._call("cuCtxSynchronize")  # PyTorch names no stream, whichever it uses.
            self._call("cuMemcpyDtoD", target, source, nbytes)
            self._call("cuCtxSynchronize")

    def _import(self, block: Block) -> None:
        driver = self._driver
        whole = driver.CUDA_EXTERNAL_MEMORY_HANDLE_DESC()
        whole.type = driver.CUexternalMemoryHandleType.CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD
        whole.size = block.allocated
        part = driver.CUDA_EXTERNAL_MEMORY_BUFFER_DESC()
        part.size = block.size
        with self._current(self._ordinal):
            whole.handle.fd = descriptor = self._export(block)
            try:
                imported = self._call("cuImportExternalMemory", whole)
            except DeviceError:
                os.close(descriptor)  # CUDA owns it only after a success.
                raise
            try:
                pointer = self._call("cuExternalMemoryGetMappedBuffer", imported, part)
            except DeviceError:
                self._call("cuDestroyExternalMemory", imported)
                raise
        block.before_destroy = partial(self._release, block, imported)
        self._pointers[block] = int(pointer)

    def _export(self, block: Block) -> int:
        address = lib.vkGetDeviceProcAddr(self._device, b"vkGetMemoryFdKHR")
        info = structure("MemoryGetFdInfoKHR", memory=block.memory, handleType=OPAQUE_FD)
        descriptor = ffi.new("int *")
        with vulkan_errors(f"{self._name} cannot export its memory"):
            if result := ffi.cast("PFN_vkGetMemoryFdKHR", address)(self._device, info, descriptor):
                raise vk.exception_codes[result]
        return int(descriptor[0])

    def _release(self, block: Block, imported: Any) -> None:
        pointer = self._pointers.pop(block)
        self.wait()
        with suppress(DeviceError), self._current(self._ordinal):
            self._call("cuMemFree", pointer)
            self._call("cuDestroyExternalMemory", imported)

    @contextmanager
    def _current(self, ordinal: int) -> Iterator[None]:
        """Make a card's primary context this thread's, and then restore the one that it had."""
        if ordinal not in self._contexts:
            card = self._call("cuDeviceGet", ordinal)
            self._contexts[ordinal] = self._call("cuDevicePrimaryCtxRetain", card)
        self._call("cuCtxPushCurrent", self._contexts[ordinal])
        try:
            yield
        finally:
            self._driver.cuCtxPopCurrent()

    def _call(self, name: str, *arguments: Any) -> Any:
        status, *results = getattr(self._driver, name)(*arguments)
        if int(status):
            raise DeviceError(f"CUDA's {name} failed for {self._name}: {status.name}")
        return results[0] if results else None
