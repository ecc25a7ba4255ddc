"""An entry point, ready to run on any grid in bounded memory."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from spvbuild.runtime.simulator import machine
from spvbuild.runtime.simulator.batch import Batch, Launch
from spvbuild.runtime.simulator.builder import Builder
from spvbuild.runtime.simulator.machine import Node, Register, Step
from spvbuild.runtime.simulator.memory import Access, accesses_in
from spvbuild.runtime.simulator.sanitizer import add_sanitizer
from spvbuild.runtime.simulator.scheduling import loops_of, schedule

_BATCH_BYTES = 32 << 20
_SHADOW_FACTOR = 16
"""About how much more the sanitizer keeps of a variable."""


class Program:
    def __init__(self, lowered: Builder, sanitize: bool = False) -> None:
        self._nodes, size = lowered.nodes, lowered.shape.size
        may_wait = any(map(_may_wait, loops_of(self._nodes)))
        regions = {access.place.region for access in accesses_in(self._nodes)}
        variables = sum(r.nbytes * {"shared": 1, "local": size}.get(r.kind, 0) for r in regions)
        if sanitize:
            add_sanitizer(lowered)
        group_bytes = size * schedule(self._nodes) + variables * (_SHADOW_FACTOR if sanitize else 1)
        fitting = min(machine.MOST_LANES // size, _BATCH_BYTES // max(group_bytes, 1))
        self._groups_in_a_batch = 1 if may_wait else max(fitting, 1)

    def run(self, launch: Launch) -> None:
        total, step = math.prod(launch.groups), self._groups_in_a_batch
        with np.errstate(all="ignore"):
            for first in range(0, total, step):
                machine.run(self._nodes, Batch(launch, first, min(step, total - first)))


def _may_wait(loop: Sequence[Node]) -> bool:
    """Whether what other workgroups write can keep it going, as with a lock or a retry.

    In lockstep such a loop would hold up the workgroup that it waits for, or take a turn for each
    lane that contends. So workgroups run one after another instead.
    """
    heard: set[Register] = set()
    while True:
        count = len(heard)
        for node in loop:
            for step in node.steps:
                if _listens(step) or heard.intersection(step.inputs):
                    heard.update(step.outputs)
            if node.selector in heard:
                return True
            for edge in node.edges:
                pairs = zip(edge.target.parameters, edge.values, strict=True)
                heard.update(parameter for parameter, value in pairs if value in heard)
        if len(heard) == count:
            return False


def _listens(step: Step) -> bool:
    return isinstance(step, Access) and step.is_atomic and step.place.region.kind == "bound"
