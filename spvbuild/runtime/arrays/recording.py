"""`record` and `device_time`: each takes over the steps that its thread would have queued."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from operator import methodcaller
from threading import get_ident
from typing import Any, NoReturn, ParamSpec

from spvbuild.errors import ArgumentTypeError, ArgumentValueError, Error
from spvbuild.runtime.arrays.claims import copying_back, require_unclaimed
from spvbuild.runtime.arrays.device_array import DeviceArray
from spvbuild.runtime.device.faults import raise_faults
from spvbuild.runtime.device.finalizers import interrupting_frame, signal_handlers
from spvbuild.runtime.device.interface import Device
from spvbuild.runtime.device.streams import (
    TAKERS,
    Taker,
    Work,
    current_recording,
    current_taker,
    perform,
    queue_now,
)
from spvbuild.runtime.device.unbroken import Unbroken, once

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


class _Footprint(dict[object, dict[object, Any]]):
    """Device arrays by their allocation and view, and images."""

    def add(self, array: Any) -> None:
        key = (array._allocation, array._view) if type(array) is DeviceArray else (array, None)
        self.setdefault(key[0], {})[key[1]] = array

    def arrays(self) -> list[Any]:
        return [array for views in self.values() for array in views.values()]

    def overlaps(self, array: Any) -> bool:
        if type(array) is not DeviceArray:
            return array in self
        return any(map(array._view.overlaps, self.get(array._allocation, ())))  # type: ignore[arg-type]


class Recording(Taker):
    """Launches and copies on device arrays, to be run any number of times. See `record`."""

    __module__ = "spvbuild"
    runs_later = True

    def __init__(self) -> None:
        self._steps: dict[Device, list[Work]] = {}
        self._kept: list[Any] = []
        self._replays: list[tuple[Device, Work, bool]] | None = None
        self._read, self._written = _Footprint(), _Footprint()
        """What the host has read in the block, and what the steps write."""
        self._outer: Taker | None = None
        self._is_started, self._hand_back = False, once()
        self.owner = object()

    def __enter__(self) -> Recording:
        if self._is_started:
            raise Error("a recording is made once; call spv.record() for another")
        self._outer, self._handlers = current_recording(), signal_handlers()
        self._finalizer = id(interrupting_frame(self._handlers))
        self._is_started, self._hand_back = True, _hand_back()
        TAKERS[get_ident()] = self
        return self

    __exit__ = _Exit()

    def _end(self, failure: object, *_: object) -> None:
        self._hand_back()
        self._outer = None
        if failure is None:
            self._replays = [_replay(device, steps) for device, steps in self._steps.items()]

    def run(self) -> None:
        """Queue all of it. A fault is raised at the next wait, as a launch's is."""
        if self._replays is None:
            raise Error("a recording runs once its `with` block has ended without an error")
        taker = current_taker() if TAKERS else None
        if taker and taker.runs_later:
            self._record_in(taker)
            return
        for device, work, prints in self._replays:
            step, flows, reports, copies_back = work
            if taker or reports or copies_back or device.is_held():
                self._run_on(device, work)
            else:  # The same, in half the time.
                step()
                if device.trail:
                    device.trail.add(flows)
            if prints:
                raise_faults(device)

    def take(self, device: Device, work: Work, kept: Any) -> None:
        self._steps.setdefault(device, []).append(work)
        self._kept.append(kept)

    def is_interrupted(self) -> bool:
        return id(interrupting_frame(self._handlers)) != self._finalizer

    def is_within(self, other: object) -> bool:
        return other is self or bool(self._outer and self._outer.is_within(other))

    def note_read(self, array: Any) -> None:
        if self._written.overlaps(array):
            raise _stale(array)
        if self._outer:
            self._outer.note_read(array)
        if self._replays is None:
            self._read.add(array)

    def note_write(self, array: Any) -> None:
        if self._read.overlaps(array):
            raise _stale(array)
        self._written.add(array)

    def _run_on(self, device: Device, work: Work) -> None:
        require_unclaimed(memory for flow in work.flows for memory in flow.targets)
        if work.copies_back:
            copying_back(device, work.copies_back, partial(perform, device, work, self))
        else:
            perform(device, work, self)

    def _record_in(self, outer: Taker) -> None:
        for array in self._read.arrays():
            outer.note_read(array)
        for array in self._written.arrays():
            outer.note_write(array)
        for device, steps in self._steps.items():
            for work in steps:
                outer.take(device, work, self)

    def __reduce__(self) -> NoReturn:
        raise ArgumentTypeError("a recording belongs to its process, and cannot be pickled")


def _replay(device: Device, steps: list[Work]) -> tuple[Device, Work, bool]:
    """(the device, all the steps as one, whether they print)."""
    reports = list({report: None for work in steps for report in work.reports})
    whole = Work(
        device.record([work.step for work in steps]),
        [flow for work in steps for flow in work.flows],
        reports,
        {memory for work in steps for memory in work.copies_back},
    )
    return device, whole, any(report.prints for report in reports)


def _stale(array: object) -> Error:
    return ArgumentValueError(
        f"a recorded step writes {array}, and the host reads it in the same recording, where no"
        " step has run. Compute with a kernel, copy between device arrays of one dtype, or read it"
        " outside the block"
    )


def record() -> Recording:
    """In `with spv.record() as steps:`, this thread's launches are kept for `steps.run()`.

    So are its assignments to device arrays, and their copies. None of them runs in the block.
    """
    return Recording()


class _Timer(Taker):
    def __init__(self) -> None:
        self.seconds, self.owner = 0.0, get_ident()

    def take(self, device: Device, work: Work, kept: Any) -> None:
        measurement = device.measure(partial(queue_now, device, work))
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
    if (outer := current_taker()) and outer.runs_later:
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
