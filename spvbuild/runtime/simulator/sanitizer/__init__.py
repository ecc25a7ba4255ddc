"""Instruments a program to detect undefined behaviour, without changing any result."""

from spvbuild.runtime.simulator.builder import Builder
from spvbuild.runtime.simulator.regions import accesses_in
from spvbuild.runtime.simulator.sanitizer.races import RaceDetector
from spvbuild.runtime.simulator.sanitizer.undefined import TaintTracker


def add_sanitizer(lowered: Builder) -> None:
    """Adds the checks for races, divergent barriers and undefined values to every node."""
    for access in accesses_in(lowered.nodes):
        access.address.region.granule = min(access.address.region.granule, access.size)
    races, taints = RaceDetector(lowered.nodes), TaintTracker(lowered)
    for node in lowered.nodes:
        # Checks precede their step, so that a cause is known when a bad index ends the launch.
        node.steps = [
            added
            for step in node.steps
            for added in (*taints.instrument(step), *races.instrument(step), step)
        ]
        taints.instrument_branch(node)
