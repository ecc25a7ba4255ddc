"""Moves bytes between the host and device memory, and within it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from spvbuild.runtime.arrays import native
from spvbuild.runtime.vulkan.api import ffi, lib, vulkan_errors
from spvbuild.runtime.vulkan.memory import ALIGNMENT, Heap, Slot
from spvbuild.runtime.vulkan.queue import Queue

if TYPE_CHECKING:
    from numpy.typing import NDArray

SEGMENT_BYTES = 4 << 20
_SEGMENTS = 3
_RUNS_IN_A_COMMAND = 1 << 16


class Transfers:
    """Memory that the host cannot map is reached through a small ring of staging segments.

    So no array is ever held whole in a third place. Callers hold the queue's lock.
    """

    def __init__(self, queue: Queue, staging: Heap) -> None:
        self._queue, self._heap = queue, staging
        self._ring: list[Slot] = []  # The last is being filled.
        self._filled = 0

    def write(self, slot: Slot, offset: int, array: NDArray[Any]) -> None:
        if slot.block.bytes is not None:
            self._queue.wait(slot.batch)
            _mapped(slot, offset, array)[...] = array
            return
        for piece in _pieces(array):
            segment, at, size = self._reserve(piece.nbytes)
            _mapped(segment, at, piece)[...] = piece
            segment.block.flush(at, size)
            self.copy(segment, slot, np.array([[at, offset, piece.nbytes]], np.uint64))
            offset += piece.nbytes

    def read(self, slot: Slot, offset: int, out: NDArray[Any]) -> None:
        if slot.block.bytes is not None:
            self._queue.wait(slot.batch)
            out[...] = _mapped(slot, offset, out)
            return
        arriving = None
        for piece in _pieces(out):
            segment, at, size = self._reserve(piece.nbytes)
            self.copy(slot, segment, np.array([[offset, at, piece.nbytes]], np.uint64))
            self._queue.submit()
            if arriving:  # The host takes one piece while the device copies the next.
                self._take(*arriving)
            arriving = (piece, segment, at, size, segment.batch)
            offset += piece.nbytes
        if arriving:
            self._take(*arriving)

    def copy(self, source: Slot, target: Slot, runs: NDArray[np.uint64]) -> None:
        runs = runs + np.array([source.offset, target.offset, 0], np.uint64)
        for start in range(0, len(runs), _RUNS_IN_A_COMMAND):
            some = runs[start : start + _RUNS_IN_A_COMMAND]
            regions = ffi.from_buffer("VkBufferCopy[]", some)
            commands = self._queue.order([source], [target])
            lib.vkCmdCopyBuffer(
                commands, source.block.buffer, target.block.buffer, len(some), regions
            )
            self._queue.recorded()

    def clear(self, slot: Slot, nbytes: int) -> None:
        commands = self._queue.order([], [slot])
        lib.vkCmdFillBuffer(commands, slot.block.buffer, slot.offset, -(-nbytes // 4) * 4, 0)
        self._queue.recorded()

    def _take(self, piece: NDArray[Any], segment: Slot, at: int, size: int, batch: int) -> None:
        self._queue.wait(batch)
        segment.block.invalidate(at, size)
        piece[...] = _mapped(segment, at, piece)

    def _reserve(self, nbytes: int) -> tuple[Slot, int, int]:
        """(segment, offset, aligned size) of staging memory that the device is not using."""
        size = -(-nbytes // ALIGNMENT) * ALIGNMENT
        if not self._ring or self._filled + size > SEGMENT_BYTES:
            self._queue.submit()
            if len(self._ring) < _SEGMENTS:
                with vulkan_errors(f"{self._heap.name} has no room for staging memory"):
                    self._ring.append(Slot(self._heap.block(SEGMENT_BYTES), 0, []))
            else:
                self._queue.wait(self._ring[0].batch)
                self._ring.append(self._ring.pop(0))
            self._filled = 0
        self._filled += size
        return self._ring[-1], self._filled - size, size


def _mapped(slot: Slot, offset: int, like: NDArray[Any]) -> NDArray[Any]:
    return np.ndarray(like.shape, native(like.dtype), slot.block.bytes, slot.offset + offset)


def _pieces(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Views that each fit a segment and together are the array, in C order."""
    if array.nbytes <= SEGMENT_BYTES:
        yield array
    elif array.size == 1:  # One huge record.
        yield from _pieces(array.reshape(1).view(np.uint8))
    elif (row := math.prod(array.shape[1:]) * array.itemsize) > SEGMENT_BYTES:
        for index in range(len(array)):
            yield from _pieces(array[index, ...])
    else:
        for start in range(0, len(array), SEGMENT_BYTES // row):
            yield array[start : start + SEGMENT_BYTES // row]
