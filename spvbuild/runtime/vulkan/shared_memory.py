"""Orders the device's work with that of other libraries, on memory that both can reach."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import NamedTuple

from spvbuild.runtime.vulkan.batch import Tracked


class _Share(NamedTuple):
    memory: Tracked
    wait: Callable[[], None] | None


class SharedMemory(dict["weakref.ref[object]", _Share]):
    """The memory that other libraries have, each by a weak reference to what they hold it through.

    They know nothing of the queue, so work on such memory is synchronous: it starts after theirs
    has ended, and it ends before the call that queued it returns.
    """

    def add(self, holder: object, memory: Tracked, wait: Callable[[], None] | None = None) -> None:
        """Share memory while `holder` lives. `wait` waits for the other library's queued work."""
        self.wait_for_others(lambda _: False)
        self[weakref.ref(holder)] = _Share(memory, wait)

    def is_used_after(self, batch: int) -> bool:
        """Return whether a later batch uses memory that is still shared."""
        return any(each.memory.batch > batch and holder() for holder, each in self.copy().items())

    def wait_for_others(self, is_needed: Callable[[Tracked], bool]) -> None:
        """Wait for other libraries' work on some memory, and on all that they have let go of.

        A library may drop an array on which it still has work queued, and the pool reuses it.
        """
        shares = self.copy()
        dropped = {holder for holder in shares if holder() is None}
        due = (
            each for holder, each in shares.items() if holder in dropped or is_needed(each.memory)
        )
        for wait in {each.wait for each in due if each.wait}:
            wait()
        for holder in dropped:
            self.pop(holder, None)
