"""Lets code see each launch that a thread makes, as a tape for differentiation must."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from spvbuild.runtime.device.finalizers import interrupting_frame, signal_handlers
from spvbuild.runtime.device.interface import Device, Groups
from spvbuild.runtime.device.streams import Recorder, Stream, Work, current_stream
from spvbuild.runtime.launch.program import Program


class ObservedLaunch(NamedTuple):
    """A launch that has passed its checks, and is about to be queued or recorded."""

    program: Program
    """The kernel: the overload that the call resolved to, with its constants."""
    groups: Groups
    on_grid: Callable[[Any], Any]
    """Takes a kernel, and gives its launcher for the grid that the caller asked for."""
    arguments: tuple[Any, ...]
    """The arguments, in the order of `program.parameters.names`."""


class _Detour(Recorder):
    """Records nothing. It keeps a stream off the fast path, which tests only for a recorder."""

    def add(self, device: Device, work: Work, kept: Any) -> None:
        raise AssertionError("resolve gives no recorder")

    def resolve(self) -> None:
        return None


@contextmanager
def observe_launches(observer: Callable[[ObservedLaunch], None]) -> Iterator[None]:
    """Calls `observer` before each launch that this thread makes in the block.

    It is not told of its own launches, of a finalizer's or a signal handler's, or of the steps that
    a recording replays.
    """
    stream, handlers = current_stream(), signal_handlers()
    recorder, observers, frame = stream.recorder, stream.observers, interrupting_frame(handlers)

    def unless_interrupting(launch: ObservedLaunch) -> None:
        if interrupting_frame(handlers) is frame:
            observer(launch)

    try:
        stream.recorder, stream.observers = recorder or _Detour(), (*observers, unless_interrupting)
        yield
    finally:
        stream.recorder, stream.observers = recorder, observers


def notify(stream: Stream, launch: ObservedLaunch) -> None:
    """Tells a stream's observers of a launch."""
    observers = stream.observers
    try:
        stream.observers = ()
        for observer in observers:
            observer(launch)
    finally:
        stream.observers = observers
