"""How much of the host this process may use."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

from spvbuild.errors import BuildError

JOBS = "SPVBUILD_JOBS"


def cores() -> int:
    """The number of cores that this process may run on."""
    allowed = getattr(os, "sched_getaffinity", None)  # Only Linux has it.
    return len(allowed(0)) if allowed else os.cpu_count() or 1


def build_processes() -> int:
    """The number of processes that a build may keep busy."""
    asked = os.environ.get(JOBS)
    if asked and not (asked.isdecimal() and int(asked) > 0):
        raise BuildError(f"{JOBS} must be a number of processes, such as 4, not {asked!r}")
    return int(asked or cores())


@contextmanager
def infrequent_gc() -> Iterator[None]:
    """Collect garbage less often. Only for our own processes: hooks, commands and workers.

    A module is one large cycle, and the usual thresholds would walk it again and again.
    """
    usual = gc.get_threshold()
    gc.set_threshold(100_000, *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)
