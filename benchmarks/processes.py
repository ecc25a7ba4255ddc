"""Runs one contestant at a time, under a timeout and a memory cap."""

import json
import os
import resource
import subprocess
import sys

TIMEOUT = 120
MEMORY_CAP = 8 << 30


def in_own_process(script, *arguments, folder=None, **environment):
    """Runs a script in a new process, and returns the first line of JSON that it prints."""
    done = subprocess.run(
        [sys.executable, script, *arguments],
        cwd=folder or script.parent,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP)),
    )
    lines = [line for line in done.stdout.splitlines() if line.startswith("{")]
    if not lines:
        raise SystemExit(f"{script} {' '.join(arguments)} failed:\n{done.stdout}{done.stderr}")
    return json.loads(lines[0])
