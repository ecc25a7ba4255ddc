"""Hands steps to their device, or to whatever records or times the calling thread's steps."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from threading import get_ident
from typing import Any, NamedTuple

from spvbuild.runtime.device.fault_tracking import Flow
from spvbuild.runtime.device.faults import Report, expect
from spvbuild.runtime.device.interface import Device, Step


class Work(NamedTuple):
    """A step, with what it does to memory."""

    step: Step
    flows: Sequence[Flow]
    reports: Sequence[Report] = ()
    copies_back: Collection[Any] = ()
    """The memory to which it returns a copy that a launch has written."""


class Taker(ABC):
    """Gets a thread's steps in place of the device, to record or to time them."""

    runs_later = False
    owner: object
    """Whose reports its launches use."""

    @abstractmethod
    def take(self, device: Device, work: Work, kept: Any) -> None:
        """`kept` holds the memory that the step uses."""

    def is_interrupted(self) -> bool:
        """Whether the running code has nothing to do with the code whose steps it takes."""
        return False

    def is_within(self, other: object) -> bool:
        """Whether it is that recording, or is being made inside it."""
        return False

    def note_read(self, array: Any) -> None:  # noqa: B027
        """Before the host reads a device array or an image."""

    def note_write(self, array: Any) -> None:  # noqa: B027
        """Before it is given a step that writes a device array or an image."""


TAKERS: dict[int, Taker] = {}
"""By the thread."""


def current_taker() -> Taker | None:
    taker = TAKERS.get(get_ident()) if TAKERS else None
    return None if taker is None or taker.is_interrupted() else taker


def current_recording() -> Taker | None:
    taker = current_taker()
    return taker if taker and taker.runs_later else None


def perform(device: Device, work: Work, kept: Any) -> None:
    if TAKERS and (taker := current_taker()):
        taker.take(device, work, kept)
    else:
        queue_now(device, work)


def queue_now(device: Device, work: Work) -> None:
    step, flows, reports, _ = work
    if reports:
        expect(device, reports)
    if device.is_held():
        device.run(step)
    else:
        step()
    if reports:
        expect(device, reports)
    if reports or device.trail:
        device.trail.add(flows)
