"""The lowering rule for each supported instruction. Importing a module registers its rules."""

from spvbuild.runtime.simulator.operations import (  # noqa: F401
    arithmetic,
    atomics,
    breakpoints,
    composites,
    geometry,
    images,
    matrices,
    subgroups,
    variables,
)
