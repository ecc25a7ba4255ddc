"""Steps that are recorded once, in secondary command buffers."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from spvbuild.runtime.device.finalizers import clean_up_after
from spvbuild.runtime.device.interface import Step
from spvbuild.runtime.vulkan.allocator import Slot
from spvbuild.runtime.vulkan.api import as_argument, ffi, lib, structure, vk, vulkan_errors
from spvbuild.runtime.vulkan.batch import Encoder, Tracked, barrier_in, command_buffers
from spvbuild.runtime.vulkan.costs import CombinedCost, Cost
from spvbuild.runtime.vulkan.logical import Handles, LogicalDevice
from spvbuild.runtime.vulkan.queue import Queue

MAX_SEGMENT_STEPS = 128


class Replay:
    """A step that runs the steps of a recording."""

    def __init__(self, logical: LogicalDevice, steps: Sequence[Step]) -> None:
        queue, level = logical.queue, vk.VK_COMMAND_BUFFER_LEVEL_SECONDARY
        starts = range(0, len(steps), MAX_SEGMENT_STEPS)
        with queue.lock, vulkan_errors(f"{logical.physical.name} has no memory for a recording"):
            logical.destroy_discarded()
            pool, buffers = command_buffers(logical.handle, logical.family, level, len(starts))
            sets = _HeldSets()
            logical.discard_after(self, Handles([("CommandPool", pool)]), (steps, sets))
            self._segments = [
                _Segment(queue, commands, steps[start : start + MAX_SEGMENT_STEPS], sets)
                for start, commands in zip(starts, buffers, strict=True)
            ]

    def __call__(self) -> None:
        for segment in self._segments:
            segment.run()


class _HeldSets:
    """The descriptor sets of a recording, which go back to their pools when this object is gone."""

    def __init__(self) -> None:
        held: list[tuple[deque[tuple[int, Any]], Any]] = []
        self.add = held.append

        def give_back() -> None:
            for used, sets in held:
                used.append((0, sets))

        clean_up_after(self, give_back)


class _SecondaryEncoder(Encoder):
    """Records into a secondary command buffer, and collects all that its commands touch."""

    def __init__(self, primary: Encoder, commands: Any, held: _HeldSets) -> None:
        super().__init__(primary.batch, primary.number, primary.epoch, primary.depth)
        self.commands, self.handle = commands, as_argument(commands)
        self.barrier, self._held = barrier_in(commands), held
        self.check_at, self.seconds = math.inf, -math.inf  # Nothing is submitted meanwhile.
        self.reads, self.writes = set[Tracked](), set[Tracked]()
        self.varying: dict[int, Callable[[], Cost]] = {}
        """By its position in `costs`, each cost that depends on a uniform block."""
        self.heads: dict[Slot, int] = {}
        """The uniform blocks as they were when those costs were found."""

    def order(self, reads: Iterable[Tracked], writes: Iterable[Tracked]) -> Any:
        self.reads.update(reads)
        self.writes.update(writes)
        return super().order(reads, writes)

    def hold_sets(self, used: deque[tuple[int, Any]], sets: Any) -> None:
        self._held.add((used, sets))

    def note_uniform_blocks(self, find_cost: Callable[[], Cost], slots: Sequence[Any]) -> None:
        self.varying[len(self.costs)] = find_cost
        self.heads |= {slot: slot.head for slot in slots}


class _Segment:
    """Consecutive steps in one command buffer, which no submission can divide.

    Where they are slow, or have not been timed yet, the steps are queued one by one instead.
    """

    def __init__(self, queue: Queue, commands: Any, steps: Sequence[Step], held: _HeldSets) -> None:
        self._queue, self._steps = queue, steps
        inherited = structure("CommandBufferInheritanceInfo")
        flags = vk.VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT
        info = structure("CommandBufferBeginInfo", flags=flags, pInheritanceInfo=inherited)
        vk.vkBeginCommandBuffer(commands, info)
        queue.submit()  # The steps set epochs on slots that would hide the open batch's hazards.
        primary = queue.encoder
        self._recorded = recorded = _SecondaryEncoder(primary, commands, held)
        try:
            queue.encoder = recorded
            for step in steps:
                step()
        finally:
            queue.encoder = primary
        primary.epoch = recorded.epoch + 1
        vk.vkEndCommandBuffer(commands)
        self._commands = ffi.new("VkCommandBuffer[1]", [commands])
        recorded.reads -= recorded.writes
        self._cost = CombinedCost(recorded.costs)

    def run(self) -> None:
        queue, recorded = self._queue, self._recorded
        with queue.lock:
            if recorded.heads:
                self._follow_uniform_blocks()
            if is_whole := self._cost.fits_one_submission():
                queue.charge(self._cost)
                commands = queue.encoder.order(recorded.reads, recorded.writes)
                queue.encoder.pipeline = None
                lib.vkCmdExecuteCommands(commands, 1, self._commands)
                queue.encoder.count += len(self._steps) >> 4  # The driver may copy it, but cheaply.
        if not is_whole:
            for step in self._steps:
                step()
        if (encoder := queue.encoder).count and encoder.count >= encoder.check_at:
            queue.launched()

    def _follow_uniform_blocks(self) -> None:
        recorded = self._recorded
        if (heads := {slot: slot.head for slot in recorded.heads}) != recorded.heads:
            costs = recorded.costs.copy()
            for position, find_cost in recorded.varying.items():
                costs[position] = find_cost()
            if costs != recorded.costs:
                recorded.costs, self._cost = costs, CombinedCost(costs)
            recorded.heads = heads
