"""Adds steps that watch for what Vulkan leaves undefined. They change no result."""

from spvbuild.runtime.simulator.builder import Builder
from spvbuild.runtime.simulator.sanitizer.cells import grains_of
from spvbuild.runtime.simulator.sanitizer.races import Races
from spvbuild.runtime.simulator.sanitizer.undefined import Taints


def add_sanitizer(lowered: Builder) -> None:
    grains = grains_of(lowered.nodes)
    races, taints = Races(lowered.nodes, grains), Taints(lowered, grains)
    for node in lowered.nodes:
        # Before the step itself, so that a cause is known when a bad index ends the launch.
        node.steps = [
            added
            for step in node.steps
            for added in (*taints.watch(step), *races.watch(step), step)
        ]
        taints.watch_branch(node)
