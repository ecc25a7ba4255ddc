"""A stand-in for the calls of `cuda.bindings.driver` that spvbuild makes. It is no run on a card.

It really shares memory: it imports the exported descriptor into a second Vulkan device, and a
"CUDA address" is the host's address of that mapping. Work that a test queues with `later` runs
only when the context or its stream is synchronized, so a missing wait gives wrong values.
"""

import ctypes
import enum
import sys
from contextlib import contextmanager
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

from spvbuild.runtime.vulkan.allocator import OPAQUE_FD
from spvbuild.runtime.vulkan.api import ffi, lib, structure, vk
from spvbuild.runtime.vulkan.device import VulkanDevice
from tests.runtime import weak


class CUresult(enum.IntEnum):
    CUDA_SUCCESS = 0
    CUDA_ERROR_INVALID_VALUE = 1
    CUDA_ERROR_INVALID_CONTEXT = 201


OK = (CUresult.CUDA_SUCCESS,)


class Card(weak.Weakened):
    def driver(self):
        return "NVIDIA, as a stand-in has it"


class Driver(ModuleType):
    """The card is CUDA's device 1, after another one."""

    CUresult = CUresult
    CUexternalMemoryHandleType = enum.IntEnum("", {"CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD": 1})
    CUpointer_attribute = enum.IntEnum("", {"CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL": 9})

    def __init__(self):
        super().__init__("cuda.bindings.driver")
        self.contexts, self.queued, self.imported, self.mapped = [], [], {}, set()
        self.waits = 0

    def attach(self, physical):
        self._importer = VulkanDevice(physical).logical.handle
        self.uuid = bytes(
            ffi.buffer(physical.properties("VkPhysicalDeviceIDProperties").deviceUUID)
        )

    def later(self, work):
        """Queues a call, as a library queues a CUDA kernel."""
        self.queued.append(work)

    def CUDA_EXTERNAL_MEMORY_HANDLE_DESC(self):
        return SimpleNamespace(type=0, handle=SimpleNamespace(fd=0), size=0)

    def CUDA_EXTERNAL_MEMORY_BUFFER_DESC(self):
        return SimpleNamespace(offset=0, size=0)

    def cuInit(self, Flags):
        return OK

    def cuDeviceGetCount(self):
        return *OK, 2

    def cuDeviceGet(self, ordinal):
        return *OK, ordinal

    def cuDeviceGetUuid(self, dev):
        return *OK, SimpleNamespace(bytes=self.uuid if dev == 1 else b"another card's!!")

    def cuDevicePrimaryCtxRetain(self, dev):
        return *OK, f"context {dev}"

    def cuCtxPushCurrent(self, ctx):
        self.contexts.append(ctx)
        return OK

    def cuCtxPopCurrent(self):
        return *OK, self.contexts.pop()

    def cuCtxSynchronize(self):
        self._require_context()
        self.waits += 1
        while self.queued:
            self.queued.pop(0)()
        return OK

    def cuStreamSynchronize(self, hStream):
        return self.cuCtxSynchronize()

    def cuPointerGetAttribute(self, attribute, ptr):
        return (*OK, 1) if ptr > 4096 else (CUresult.CUDA_ERROR_INVALID_VALUE, None)

    def cuImportExternalMemory(self, memHandleDesc):
        self._require_context()
        assert memHandleDesc.type == 1
        fd = structure("ImportMemoryFdInfoKHR", handleType=OPAQUE_FD, fd=memHandleDesc.handle.fd)
        info = structure("MemoryAllocateInfo", pNext=fd, allocationSize=memHandleDesc.size)
        memory = vk.vkAllocateMemory(self._importer, info, None)
        mapped = vk.vkMapMemory(self._importer, memory, 0, memHandleDesc.size, 0)
        self.imported[memory] = np.frombuffer(mapped, np.uint8)
        return *OK, memory

    def cuExternalMemoryGetMappedBuffer(self, extMem, bufferDesc):
        whole = self.imported[extMem]
        assert 0 < bufferDesc.size <= len(whole) - bufferDesc.offset
        self.mapped.add(pointer := whole.ctypes.data + bufferDesc.offset)
        return *OK, pointer

    def cuMemFree(self, dptr):
        self._require_context()
        self.mapped.remove(dptr)
        return OK

    def cuDestroyExternalMemory(self, extMem):
        assert self.imported.pop(extMem).ctypes.data not in self.mapped
        lib.vkFreeMemory(self._importer, extMem, ffi.NULL)
        return OK

    def cuMemcpyDtoD(self, dstDevice, srcDevice, ByteCount):
        """Like a copy on a stream of its own: it does not wait, and is not waited for."""
        self._require_context()
        data = ctypes.string_at(srcDevice, ByteCount)
        self.later(lambda: ctypes.memmove(dstDevice, data, ByteCount))
        return OK

    def _require_context(self):
        assert self.contexts[-1:] == ["context 1"]


class Tensor:
    """Another library's array on the card, whose elements the test reaches through `values`."""

    def __init__(self, values, **interface):
        self.values = values
        self.__cuda_array_interface__ = values.__array_interface__ | interface


def as_tensor(array):
    """What `torch.as_tensor` does: it keeps the array, and reads its interface once."""
    interface = array.__cuda_array_interface__
    if not interface["data"][0]:  # An empty array has a null pointer, which NumPy 2.2 rejects.
        return np.empty(interface["shape"], interface["typestr"])
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))


@contextmanager
def installed(*kinds):
    """Gives the stand-in, with a device in use that poses as an NVIDIA card."""
    driver = Driver()
    modules = {"cuda.bindings": ModuleType("cuda.bindings"), "cuda.bindings.driver": driver}
    with pytest.MonkeyPatch.context() as patch:
        for name, module in modules.items():
            patch.setitem(sys.modules, name, module)
        physical = Card(weak.real_device().physical, kinds)
        driver.attach(physical)
        with weak.in_use(VulkanDevice(physical)):
            yield driver
    assert not driver.contexts
