"""The rule for each instruction that the simulator has. Importing a module registers its rules."""

from spvbuild.runtime.simulator.operations import (  # noqa: F401
    arithmetic,
    atomics,
    breakpoints,
    composites,
    geometry,
    images,
    maths,
    matrices,
    memory,
    subgroups,
)
