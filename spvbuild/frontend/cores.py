"""How many processes a build may keep busy."""

from __future__ import annotations

import os

from spvbuild.errors import BuildError

JOBS = "SPVBUILD_JOBS"


def cores() -> int:
    if asked := os.environ.get(JOBS):
        if not asked.isdecimal() or int(asked) < 1:
            raise BuildError(f"{JOBS} must be a number of processes, such as 4, not {asked!r}")
        return int(asked)
    allowed = getattr(os, "sched_getaffinity", None)  # Only Linux has it.
    return len(allowed(0)) if allowed else os.cpu_count() or 1
