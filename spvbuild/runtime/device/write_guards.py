"""Orders launches that write an output through a copy with other writes to that output.

Such a launch copies the whole output in and back, which would undo any write in between.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np

from spvbuild.errors import Error
from spvbuild.runtime.device.finalizers import interrupting_frame, signal_handlers
from spvbuild.runtime.device.interface import Device
from spvbuild.runtime.device.streams import current_stream

_HOST_WRITES: dict[_HostWrite, None] = {}
"""The launches in progress that write host memory, oldest first."""
_INTERRUPTED = (
    "a finalizer or a signal handler cannot write an array that an unfinished launch is writing;"
    " give it an array of its own"
)


class _HostWrite:
    def __init__(self, outputs: list[Any]) -> None:
        self.outputs, self.stream, self.lock = outputs, current_stream(), threading.Lock()

    def wait_for_earlier(self) -> None:
        writes = list(_HOST_WRITES)
        earlier = [each for each in writes[: writes.index(self)] if each.lock.locked()]
        for other in earlier:
            if any(share_host_memory(a, b) for a in self.outputs for b in other.outputs):
                # The call that this one interrupts may hold what the other launch waits for.
                is_nested = any(each.stream is self.stream for each in earlier)
                if is_nested or self.stream.is_in_device or interrupting_frame(signal_handlers()):
                    raise Error(_INTERRUPTED)
                # After a Ctrl-C, either the entry or the lock may outlast its launch.
                while other in _HOST_WRITES and other.lock.locked():
                    if other.lock.acquire(timeout=0.05):
                        other.lock.release()


def share_host_memory(a: Any, b: Any) -> bool:
    """Return whether two host arrays overlap, or two other arguments are one object."""
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return bool(np.shares_memory(a, b))
    return a is b


def guard_host_outputs(outputs: list[Any], launch: Callable[[], None]) -> None:
    """Call `launch` once each earlier launch that writes those arrays or dicts has returned."""
    write = _HostWrite(outputs)
    with write.lock:
        try:
            _HOST_WRITES[write] = None
            write.wait_for_earlier()
            launch()
        finally:
            _HOST_WRITES.pop(write, None)


def guard_copy_back(device: Device, memories: Collection[Any], calls: Callable[[], None]) -> None:
    """Make calls that end by overwriting `memories`, with no other write in between."""
    stream = current_stream()

    def guarded_calls() -> None:
        before = stream.guarded, stream.is_in_device
        try:
            stream.guarded, stream.is_in_device = (*stream.guarded, *memories), True
            calls()
        finally:
            stream.guarded, stream.is_in_device = before

    device.exclusively(guarded_calls)


def require_unguarded(memories: Iterable[Any]) -> None:
    """Raise if a write to device memory would be undone by the launch that it has interrupted."""
    if (guarded := current_stream().guarded) and any(memory in guarded for memory in memories):
        raise Error(_INTERRUPTED)
