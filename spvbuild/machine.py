"""How much of the host this process may use."""

from __future__ import annotations

import os

from spvbuild.errors import BuildError

JOBS = "SPVBUILD_JOBS"


def cores() -> int:
    allowed = getattr(os, "sched_getaffinity", None)  # Only Linux has it.
    return len(allowed(0)) if allowed else os.cpu_count() or 1


def build_processes() -> int:
    """How many a build may keep busy."""
    asked = os.environ.get(JOBS)
    if asked and not (asked.isdecimal() and int(asked) > 0):
        raise BuildError(f"{JOBS} must be a number of processes, such as 4, not {asked!r}")
    return int(asked or cores())
