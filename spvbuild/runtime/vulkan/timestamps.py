"""Times a step on the device, between two timestamp queries."""

from __future__ import annotations

import math

from spvbuild.errors import DeviceError, MissingFeatures
from spvbuild.runtime.device.interface import Measurement, Step
from spvbuild.runtime.vulkan.api import failure, ffi, lib, structure, vk, vulkan_errors
from spvbuild.runtime.vulkan.logical import Handles, LogicalDevice
from spvbuild.runtime.vulkan.queue import reentrant

_AT_THE_END = vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT


class Timestamps(Measurement):
    """Queues a step between two timestamps. Barriers keep other work out of its time."""

    def __init__(self, logical: LogicalDevice, step: Step) -> None:
        self._logical, physical, queue = logical, logical.physical, logical.queue
        self.queue = queue
        if not physical.timestamp_bits:
            raise MissingFeatures("device_time", physical.name, ["timestamps"])
        info = structure("QueryPoolCreateInfo", queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=2)
        with queue.lock:
            logical.destroy_discarded()
            with vulkan_errors(f"{physical.name} has no memory for timestamps"):
                self._pool = pool = vk.vkCreateQueryPool(logical.handle, info, None)
            logical.discard_after(self, Handles([("QueryPool", pool)]))
            queue.submit()  # Or the step might not fit the open batch, and start another.
            lib.vkCmdResetQueryPool(queue.encoder.order((), ()), pool, 0, 2)
            self._stamp(0)
            try:
                queue.encoder.check_at = math.inf  # The time to submit a second batch would count.
                queue.reserve(step)
            finally:
                queue.encoder.check_at = 0
            self._stamp(1)
            self._batch = queue.open_batch
            if queue.encoder.depth:  # No batch finishes before the interrupted call does.
                queue.wait()
                self._batch = 0
        queue.launched()

    def seconds(self) -> float | None:
        logical, physical = self._logical, self._logical.physical
        if logical.queue.completed < self._batch:
            return None
        if logical.queue.finished < self._batch:
            self._wait_for_fence()
        ticks = ffi.new("uint64_t[2]")
        flags = vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
        if result := lib.vkGetQueryPoolResults(
            logical.handle, self._pool, 0, 2, 16, ticks, 8, flags
        ):
            raise DeviceError(f"{physical.name} gave no timestamps: {failure(result)}")
        elapsed = (ticks[1] - ticks[0]) % (1 << physical.timestamp_bits)
        return float(elapsed * physical.limits.timestampPeriod / 1e9)

    @reentrant
    def _wait_for_fence(self) -> None:
        """The fence follows the batch's event within microseconds."""
        self.queue.wait(self._batch)

    def _stamp(self, query: int) -> None:
        queue = self._logical.queue
        commands = queue.encoder.order((), ())
        queue.encoder.barrier()
        lib.vkCmdWriteTimestamp(commands, _AT_THE_END, self._pool, query)
