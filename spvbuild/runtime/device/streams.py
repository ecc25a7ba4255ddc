"""Streams: each thread's own view of the devices, and the way that its steps reach them."""

from __future__ import annotations

import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from spvbuild.runtime.device.fault_tracking import Dataflow, FaultSource
from spvbuild.runtime.device.interface import Device

THREAD = threading.local()
"""`THREAD.stream` is the calling thread's stream, once `current_stream` has made it."""
STREAMS: dict[Device, dict[Stream, None]] = {}
"""For each device, the streams that have launched something on it that can report a fault."""
LAUNCH_NUMBERS = count()


class Work(NamedTuple):
    """A step, with what it does to memory."""

    step: Callable[..., None]
    flows: Sequence[Dataflow]
    reports: Sequence[FaultSource] = ()
    copies_back: Collection[Any] = ()
    """The memory to which the step returns a copy that a launch has written."""


class Recorder(ABC):
    """Receives a stream's steps in place of the device, to record or to time them."""

    is_deferred = False
    """Whether the steps run later, as a recording's do."""
    reports: dict[Device, Any]
    """For each device, the `Reports` that the launches use."""

    @abstractmethod
    def add(self, device: Device, work: Work, kept: Any) -> None:
        """Take one step. `kept` holds the memory that the step uses."""

    def resolve(self) -> Recorder | None:
        """Return the recorder that the running code's steps go to, which is usually this one."""
        return self

    def is_within(self, other: object) -> bool:
        """Return whether this is the recording `other`, or is being made inside it."""
        return False

    def note_read(self, array: Any) -> None:  # noqa: B027
        """Note that the host is about to read a device array or an image."""

    def note_write(self, array: Any) -> None:  # noqa: B027
        """Note that the next step writes a device array or an image."""


class _ThreadToken:
    """An object that only one thread's local storage refers to, so it dies with the thread."""


class Stream:
    """All the state that the runtime keeps for one thread."""

    def __init__(self, token: _ThreadToken) -> None:
        self._token = weakref.ref(token)
        self.recorder: Recorder | None = None
        self.is_in_device = False
        """Whether the thread is inside a call to a device, which a new call would interrupt."""
        self.guarded: tuple[Any, ...] = ()
        """The device memory that the thread's unfinished launches will overwrite with a copy."""
        self.unchecked: dict[Device, dict[FaultSource, int]] = {}
        """The buffers that the thread has yet to check, each with its first launch's number."""
        self.last_launch = -1
        """The number of the latest launch that can fault."""
        self.reports: dict[Device, Any] = {}
        """For each device, the `Reports` that the thread's launches use."""
        self.observers: tuple[weakref.ref[Any], ...] = ()
        """The tapes that are told of the thread's effects."""
        self.is_in_effect = False
        """Whether the thread's steps are parts of an effect that its observers know of."""

    @property
    def has_ended(self) -> bool:
        """Whether the thread has ended. A finalizer could deadlock if it asked `threading`."""
        return self._token() is None

    def queue(self, device: Device, work: Work, *arguments: Any) -> None:
        """Queue a step, with any arguments that it takes, and have the next wait check it."""
        step, flows, reports, _ = work
        if reports:
            try:
                unchecked = self.unchecked[device]
            except KeyError:
                STREAMS.setdefault(device, {})[self] = None
                unchecked = self.unchecked.setdefault(device, {})
            self.last_launch = number = next(LAUNCH_NUMBERS)
            for report in reports:
                if report not in unchecked:
                    unchecked[report] = number
        if self.is_in_device:
            device.run(partial(step, *arguments))
        else:
            try:  # This is all that `run` would do.
                self.is_in_device = True
                step(*arguments)
            finally:
                self.is_in_device = False
        for report in reports:
            if report not in unchecked:  # A finalizer has waited meanwhile.
                unchecked[report] = number
        if reports or device.fault_tracker:
            device.fault_tracker.add(flows)


def current_stream() -> Stream:
    """Return the calling thread's stream."""
    try:
        stream: Stream = THREAD.stream
    except AttributeError:
        local = vars(THREAD)  # A finalizer may get here at the same time.
        stream = local.setdefault("stream", Stream(local.setdefault("token", _ThreadToken())))
    return stream


def current_recorder() -> Recorder | None:
    """Return whatever records or times the running code's steps."""
    recorder = current_stream().recorder
    return recorder and recorder.resolve()


def current_recording() -> Recorder | None:
    """Return the recording whose `with` block the running code is in."""
    recorder = current_recorder()
    return recorder if recorder and recorder.is_deferred else None


def queue_or_record(device: Device, work: Work, kept: Any) -> None:
    """Hand a step to the stream's recorder if it has one, and otherwise queue it."""
    if recorder := current_recorder():
        recorder.add(device, work, kept)
    else:
        queue_now(device, work)


def queue_now(device: Device, work: Work) -> None:
    """Queue a step on its device, even while the stream is being recorded."""
    current_stream().queue(device, work)
