"""Times a step on the device, between two timestamp queries."""

from __future__ import annotations

import math

from spvbuild.errors import DeviceError, MissingFeatures
from spvbuild.runtime.device.interface import Measurement, Step
from spvbuild.runtime.device.unbroken import Finalized
from spvbuild.runtime.vulkan.api import failure, ffi, lib, structure, vk, vulkan_errors
from spvbuild.runtime.vulkan.logical import Logical, Owned
from spvbuild.runtime.vulkan.physical import Physical
from spvbuild.runtime.vulkan.reentry import at_rest

_AT_THE_END = vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT


class Timestamps(Finalized, Measurement):
    """Making one queues the step. Barriers keep other work out of its time."""

    def __init__(self, logical: Logical, physical: Physical, step: Step) -> None:
        if not physical.timestamp_bits:
            raise MissingFeatures("device_time", physical.name, ["timestamps"])
        self._logical, self._physical, queue = logical, physical, logical.queue
        info = structure("QueryPoolCreateInfo", queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=2)
        with queue.lock:
            logical.destroy_discarded()
            with vulkan_errors(f"{physical.name} has no room for timestamps"):
                self._pool = pool = vk.vkCreateQueryPool(logical.handle, info, None)
            self.__del__ = logical.discarder(Owned([("QueryPool", pool)]))
            queue.submit()  # Or the step might not fit the open batch, and start another.
            lib.vkCmdResetQueryPool(queue.order((), ()), pool, 0, 2)
            self._stamp(0)
            try:
                queue.look_at = math.inf  # One batch, or the time to submit another would count.
                at_rest(queue, step)
            finally:
                queue.look_at = 0
            self._stamp(1)
            self._batch = queue.open_batch
            if queue.depth:  # No batch finishes before the interrupted call does.
                queue.wait()
                self._batch = 0
        queue.launched()

    def seconds(self) -> float | None:
        logical, physical = self._logical, self._physical
        if logical.queue.finished < self._batch:
            return None
        ticks = ffi.new("uint64_t[2]")
        flags = vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
        if result := lib.vkGetQueryPoolResults(
            logical.handle, self._pool, 0, 2, 16, ticks, 8, flags
        ):
            raise DeviceError(f"{physical.name} gave no timestamps: {failure(result)}")
        elapsed = (ticks[1] - ticks[0]) % (1 << physical.timestamp_bits)
        return float(elapsed * physical.limits.timestampPeriod / 1e9)

    def _stamp(self, query: int) -> None:
        queue = self._logical.queue
        commands = queue.order((), ())
        queue.barrier()
        lib.vkCmdWriteTimestamp(commands, _AT_THE_END, self._pool, query)
