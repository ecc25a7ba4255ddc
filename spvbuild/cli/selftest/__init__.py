"""`spvbuild selftest`: holds the device in use to NumPy and to the simulator.

Each module here is a group of checks. `checks` says what one is, and `outcomes` runs it.
"""

from __future__ import annotations

import platform
import time
from collections import Counter
from collections.abc import Sequence
from importlib import import_module, metadata

import numpy as np

from spvbuild.cli.selftest.outcomes import FAILED, PASSED, SKIPPED, outcome_of
from spvbuild.runtime.devices import chosen_device
from spvbuild.runtime.simulator.device import Simulator

_NAME_WIDTH = 44


def run(groups: Sequence[str]) -> None:
    start, device, counts = time.perf_counter(), chosen_device(), Counter[str]()
    simulator = Simulator()
    simulator.sanitize = simulator.pessimistic = False
    print(f"spvbuild {metadata.version('spvbuild')}", end=", ")
    print(f"Python {platform.python_version()}, NumPy {np.__version__}, {platform.platform()}")
    print(f"Device: {device.name} ({device.kind}, subgroups of {device.subgroup_size})")
    print(f"Driver: {device.driver}\n", flush=True)
    for group in groups:
        for check in import_module(f"{__name__}.{group}").CHECKS:
            # The name comes first, so that it is there if the driver crashes or hangs.
            print(f"{group}: {check.name} ".ljust(_NAME_WIDTH), end="", flush=True)
            status, note, details = outcome_of(check, device, simulator)
            print(f"{status}: {note}" if note else status, *details, sep="\n    ", flush=True)
            counts[status] += 1
    summary = f"{counts[PASSED]} passed, {counts[FAILED]} failed, {counts[SKIPPED]} skipped"
    print(f"\n{summary} in {time.perf_counter() - start:.0f} s", flush=True)
    if counts[FAILED]:
        raise SystemExit(1)
