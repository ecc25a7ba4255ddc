"""`record` and `device_time`: each takes over the steps that its thread would have queued."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from threading import get_ident
from typing import Any, NoReturn, ParamSpec

from spvbuild.errors import ArgumentTypeError, Error
from spvbuild.runtime.device import TAKERS, Device, Step, Taker
from spvbuild.runtime.faults import Report, expect, raise_faults

_P = ParamSpec("_P")


class Recording(Taker):
    """Launches and copies on device arrays, to be run any number of times. See `record`."""

    __module__ = "spvbuild"
    runs_later = True

    def __init__(self) -> None:
        self._steps: dict[Device, tuple[list[Step], dict[Report, None]]] = {}
        self._kept: list[Any] = []
        self._replays: list[tuple[Device, Step, list[Report], bool]] | None = None
        self._is_started = False
        self.owner = object()

    def __enter__(self) -> Recording:
        if self._is_started:
            raise Error("a recording is made once; call spv.record() for another")
        self._is_started, self._thread = True, get_ident()
        self._outer = _take_over(self._thread, self)
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        _take_over(self._thread, self._outer)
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
        self.seconds += device.time(step)
        raise_faults(device)


def device_time(launch: Callable[_P, object], /, *args: _P.args, **kwargs: _P.kwargs) -> float:
    """Call `launch`, and give the seconds that the device spent on its launches and copies.

    It may be a launcher, a recording's `run`, or any function that calls them.
    """
    thread, timer = get_ident(), _Timer()
    if (outer := TAKERS.get(thread)) and outer.runs_later:
        raise Error("nothing runs while it is recorded; time the recording's run instead")
    try:
        _take_over(thread, timer)
        launch(*args, **kwargs)
    finally:
        _take_over(thread, outer)
    if isinstance(outer, _Timer):
        outer.seconds += timer.seconds
    return timer.seconds


def _take_over(thread: int, taker: Taker | None) -> Taker | None:
    """Gives the one before."""
    before = TAKERS.pop(thread, None)
    if taker:
        TAKERS[thread] = taker
    return before
