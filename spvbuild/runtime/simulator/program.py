"""An entry point, ready to run on any grid in bounded memory."""

from __future__ import annotations

import math

import numpy as np

from spvbuild.runtime.device.interface import incompatibility
from spvbuild.runtime.simulator import lockstep, machine
from spvbuild.runtime.simulator.batch import Batch, Launch
from spvbuild.runtime.simulator.builder import Builder
from spvbuild.runtime.simulator.memory import Region, accesses_in
from spvbuild.runtime.simulator.sanitizer import add_sanitizer
from spvbuild.runtime.simulator.scheduling import loops_of, schedule
from spvbuild.runtime.simulator.stalls import Stall
from spvbuild.runtime.simulator.waiting import may_wait

_BATCH_BYTES = 32 << 20
_SHADOW_FACTOR = 16
"""About how much more the sanitizer keeps of a variable."""

# glibc gives freed pages back to the system until a block this large has been freed. Faulting them
# in again for each batch makes a launch several times slower.
np.empty(_BATCH_BYTES - (1 << 20), np.uint8)


class Program:
    def __init__(self, lowered: Builder, sanitize: bool = False) -> None:
        self._nodes, size = lowered.nodes, lowered.shape.size
        is_serial = any(map(may_wait, loops := loops_of(self._nodes)))
        for loop in loops:
            loop[0].stall = Stall(loop)
        regions: dict[Region, int] = {}
        for access in accesses_in(self._nodes):
            region = access.place.region
            regions[region] = max(regions.get(region, 0), access.fixed_reach())
        self._reaches = {r.binding: n for r, n in regions.items() if r.kind == "bound" and n}
        variables = sum(r.nbytes * {"shared": 1, "local": size}.get(r.kind, 0) for r in regions)
        if sanitize:
            add_sanitizer(lowered)
        group_bytes = size * schedule(self._nodes) + variables * (_SHADOW_FACTOR if sanitize else 1)
        fitting = min(machine.MOST_LANES // size, _BATCH_BYTES // max(group_bytes, 1))
        self._groups_in_a_batch = 1 if is_serial else max(fitting, 1)

    def run(self, launch: Launch) -> None:
        for binding, reach in self._reaches.items():
            if binding not in launch.resources or len(launch.resources[binding].bytes) < reach:
                raise incompatibility(launch.kernel)
        total, step = math.prod(launch.groups), self._groups_in_a_batch
        with np.errstate(all="ignore"):
            for first in range(0, total, step):
                lockstep.run(self._nodes, Batch(launch, first, min(step, total - first)))
