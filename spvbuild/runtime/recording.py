"""`record` and `device_time`: each takes over the steps that its thread would have queued."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from operator import methodcaller
from threading import get_ident
from typing import Any, NoReturn, ParamSpec

from spvbuild.errors import ArgumentTypeError, Error
from spvbuild.runtime.device import TAKERS, Device, Step, Taker
from spvbuild.runtime.faults import Report, expect, raise_faults
from spvbuild.runtime.unbroken import Unbroken, once

_P = ParamSpec("_P")


class _Exit:
    """Gives a `with` statement an `__exit__` that also ends the block when it is dropped.

    A Ctrl-C can land after `__enter__` and outside the block, where Python calls no `__exit__`.
    The thread's later launches must still run.
    """

    class _Call(partial[None]):
        __slots__ = ("__del__",)
        __del__: Unbroken

    def __get__(self, recording: Recording | None, owner: object) -> Callable[..., None]:
        if recording is None:
            return Recording._end
        call = self._Call(Recording._end, recording)
        if not recording._is_started:
            call.__del__ = partial(methodcaller("_hand_back"), recording)
        return call


class Recording(Taker):
    """Launches and copies on device arrays, to be run any number of times. See `record`."""

    __module__ = "spvbuild"
    runs_later = True

    def __init__(self) -> None:
        self._steps: dict[Device, tuple[list[Step], dict[Report, None]]] = {}
        self._kept: list[Any] = []
        self._replays: list[tuple[Device, Step, list[Report], bool]] | None = None
        self._is_started, self._hand_back = False, once()
        self.owner = object()

    def __enter__(self) -> Recording:
        if self._is_started:
            raise Error("a recording is made once; call spv.record() for another")
        self._is_started, self._hand_back = True, _hand_back()
        TAKERS[get_ident()] = self
        return self

    __exit__ = _Exit()

    def _end(self, failure: object, *_: object) -> None:
        self._hand_back()
        if failure is None:
            self._replays = [
                (device, device.record(steps), list(reports), any(r.prints for r in reports))
                for device, (steps, reports) in self._steps.items()
            ]

    def run(self) -> None:
        """Queue all of it. A fault is raised at the next wait, as a launch's is."""
        if self._replays is None:
            raise Error("a recording runs once its `with` block has ended without an error")
        taker = TAKERS.get(get_ident()) if TAKERS else None
        for device, replay, reports, prints in self._replays:
            if taker:
                for step in self._steps[device][0] if taker.runs_later else [replay]:
                    taker.take(device, step, reports, self)
                continue
            if reports:
                expect(device, reports)
            replay()
            if prints:
                raise_faults(device)

    def take(self, device: Device, step: Step, reports: Sequence[Report], kept: Any) -> None:
        steps, all_reports = self._steps.setdefault(device, ([], {}))
        steps.append(step)
        all_reports.update(dict.fromkeys(reports))
        self._kept.append(kept)

    def __reduce__(self) -> NoReturn:
        raise ArgumentTypeError("a recording belongs to its process, and cannot be pickled")


def record() -> Recording:
    """In `with spv.record() as steps:`, this thread's launches are kept for `steps.run()`.

    So are its assignments to device arrays, and their copies. None of them runs in the block.
    """
    return Recording()


class _Timer(Taker):
    def __init__(self) -> None:
        self.seconds, self.owner = 0.0, get_ident()

    def take(self, device: Device, step: Step, reports: Sequence[Report], kept: Any) -> None:
        expect(device, reports)
        measurement = device.measure(step)
        device.wait()
        self.seconds += measurement.seconds() or 0.0
        raise_faults(device)


def device_time(launch: Callable[_P, object], /, *args: _P.args, **kwargs: _P.kwargs) -> float:
    """Call `launch`, and give the seconds that the device spent on its launches and copies.

    It may be a launcher, a recording's `run`, or any function that calls them.
    """
    if not callable(launch):
        raise ArgumentTypeError("device_time takes a launcher or a function, and its arguments")
    thread, timer, hand_back = get_ident(), _Timer(), _hand_back()
    if (outer := TAKERS.get(thread)) and outer.runs_later:
        raise Error("nothing runs while it is recorded; time the recording's run instead")
    try:
        TAKERS[thread] = timer
        launch(*args, **kwargs)
    finally:
        hand_back()
    if isinstance(outer, _Timer):
        outer.seconds += timer.seconds
    return timer.seconds


def _hand_back() -> Unbroken:
    """Gives the call that returns this thread's steps to whoever takes them now."""
    thread = get_ident()
    if taker := TAKERS.get(thread):
        return once(partial(TAKERS.__setitem__, thread, taker))
    return once(partial(TAKERS.pop, thread, None))
