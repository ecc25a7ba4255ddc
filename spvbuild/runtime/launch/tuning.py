"""Finds the fastest schedule on the user's device, by timing launches that would run anyway.

No launch runs twice or waits: candidates are compiled on another thread, and timestamps are read
once the device has got past them.
"""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from spvbuild.artifact.conditions import values_in
from spvbuild.cache import Cache
from spvbuild.digests import key_of
from spvbuild.errors import Error
from spvbuild.runtime.device.interface import Device, Measurement
from spvbuild.runtime.device.lru import remember
from spvbuild.runtime.launch.choice import Choice

if TYPE_CHECKING:
    from spvbuild.runtime.launch.program import Program
    from spvbuild.runtime.launch.selection import ModuleSelector

COMPILE_SECONDS = 0.1
"""The device time that a class of shapes must have used before candidates are compiled for it."""
MIN_SECONDS = 10e-6
"""A launch that takes less is mostly latency, which no schedule changes."""
_SAMPLES = 3
_MIN_GAIN = 1.02
"""A smaller difference is noise."""
_HOPELESS = 2.0
"""A candidate that is this many times slower than the best gets no further trial."""
_EARNED = 4
"""Time that a trial loses is made up by this much ordinary work before the next trial."""
_EXACT_SIZES = 32


class Tuner:
    """Keeps one program's searches: one for each device and class of shapes."""

    def __init__(self, program: Program, selector: ModuleSelector) -> None:
        self._program, self._selector = program, selector
        versions = program.loaded.build.versions
        schedules = [each for version in versions for each in version.launch.schedules]
        constants = (value for each in schedules for _, value in each.constants)
        self._sizes = values_in(*(version.launch.work or 0 for version in versions), *constants)
        self._identity = ([v.binary.checksum for v in versions], program.identity)
        self._searches: dict[tuple[Any, ...], Search] = {}

    def tuned(self, start: Choice) -> Choice:
        """The best choice, if it is known; or else `start`, with the search that goes on."""
        device, facts = start.key[0], self._program.values.facts(start.key)
        sizes = [facts.number(size) if facts.holds(size) else 0 for size in self._sizes]
        groups = ((count - 1).bit_length() for count in start.key[1])
        shapes = (start.schedule.name, *groups, *map(_size_class, sizes))
        if (search := self._searches.get((device, shapes))) is None:
            key = key_of("tuning", device.name, device.driver, self._identity, shapes)
            search = Search(self._program, self._selector, device, key)
            remember(self._searches, (device, shapes), search)
        if search.is_over:
            return (search.winner and self._selector.named(start.key, search.winner)) or start
        start.search = search
        return start


class Search:
    """The search for the best schedule, for one class of shapes on one device."""

    def __init__(
        self, program: Program, selector: ModuleSelector, device: Device, key: str
    ) -> None:
        self._program, self._selector, self._device, self._key = program, selector, device, key
        self._lock = threading.Lock()
        self._rates: dict[str, list[float]] = defaultdict(list)
        """The seconds for a unit of work, in each timed launch of each schedule."""
        self._pending: dict[str, tuple[Measurement, int]] = {}
        self._launches = self._work = 0
        self._due = COMPILE_SECONDS
        self._candidates: dict[Any, list[Choice]] = {}
        self._compiler: threading.Thread | None = None
        self._refused: set[str] = set()
        known = {s.name for v in program.loaded.build.versions for s in v.launch.schedules}
        stored = (Cache().read(key) or b"").decode(errors="replace")
        self.winner = stored if stored in known else None
        """The name of the fastest schedule so far."""
        self.is_over = self.winner is not None

    def best(self, start: Choice) -> Choice:
        """The best choice that is known for the launch that would start with `start`."""
        if self.winner in (None, start.schedule.name):
            return start
        found = (each for each in self._rivals(start) if each.schedule.name == self.winner)
        return next(found, start)

    def launch(self, start: Choice, run: Callable[[Choice], None]) -> None:
        """Runs the launch once: with the best choice, or as a trial between timestamps."""
        if self.is_over or not self._lock.acquire(blocking=False):
            return run(self.best(start))
        try:
            self._launches += 1
            self._work += start.work
            self._collect(start)
            if (trial := self._next_trial(start)) is not None:
                measurement = self._device.measure(partial(run, trial))
                self._pending[trial.schedule.name] = measurement, start.work
                return None
        finally:
            self._lock.release()
        return run(self.best(start))

    def _collect(self, start: Choice) -> None:
        """Takes in the measurements that are ready."""
        for name, (measurement, work) in list(self._pending.items()):
            if (seconds := measurement.seconds()) is None:
                continue
            del self._pending[name]
            self._rates[name].append(seconds / work)
            lowest = {name: min(rates) for name, rates in self._rates.items() if rates}
            fastest = min(lowest, key=lowest.__getitem__)
            is_gain = lowest[fastest] * _MIN_GAIN < lowest.get(start.schedule.name, 0)
            self.winner = fastest if is_gain else start.schedule.name
            if name != start.schedule.name:
                self._due += _EARNED * (seconds - lowest[fastest] * work)

    def _next_trial(self, start: Choice) -> Choice | None:
        name = start.schedule.name
        if len(self._rates[name]) < 2:  # The first may include the end of the driver's compiling.
            return start if self._launches > 1 and name not in self._pending else None
        rate = min(self._rates[self.winner or name])
        if rate * start.work < MIN_SECONDS:
            self._finish(is_stored=False)
            return None
        if rate * self._work < self._due:
            return None
        # The starting schedule is timed again beside the others, as clocks have risen since.
        untried = [start] * (len(self._rates[name]) < 2 + _SAMPLES)
        untried += [each for each in self._rivals(start) if self._needs_trial(each, rate)]
        if not untried:
            self._finish(is_stored=True)
            return None
        ready = [c for c in untried if self._program.is_compiled(self._device, c.pipeline)]
        if waiting := [each for each in untried if each not in ready]:
            self._compile_later(waiting[0])
        ready = [each for each in ready if each.schedule.name not in self._pending]
        return min(ready, key=lambda each: len(self._rates[each.schedule.name]), default=None)

    def _needs_trial(self, choice: Choice, best_rate: float) -> bool:
        rates = self._rates[choice.schedule.name]
        is_hopeless = len(rates) > 1 and min(rates) > _HOPELESS * best_rate
        return (
            len(rates) < _SAMPLES and not is_hopeless and choice.schedule.name not in self._refused
        )

    def _rivals(self, start: Choice) -> list[Choice]:
        if (found := self._candidates.get(start.key)) is None:
            found = remember(self._candidates, start.key, self._selector.candidates(start))
        return found

    def _compile_later(self, choice: Choice) -> None:
        def compile() -> None:
            try:
                self._program.pipeline(self._device, choice.pipeline)
            except Error:
                self._refused.add(choice.schedule.name)

        if self._compiler is None or not self._compiler.is_alive():
            # Not a daemon: the driver must be idle when the process unloads it.
            self._compiler = threading.Thread(target=compile, name="spvbuild tuner", daemon=False)
            with suppress(RuntimeError):  # The interpreter is shutting down.
                self._compiler.start()

    def _finish(self, is_stored: bool) -> None:
        self.is_over = True
        self._selector.choices.clear()  # Launches now take the winner without asking the search.
        if is_stored and self.winner:
            Cache().write(self._key, self.winner.encode())


def _size_class(size: int) -> tuple[int, bool]:
    """Small sizes stand alone; others go by their power of two, and by their alignment."""
    if abs(size) <= _EXACT_SIZES:
        return size, False
    return 1 << (size - 1).bit_length(), size % 8 == 0
