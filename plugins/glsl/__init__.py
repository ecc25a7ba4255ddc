"""The GLSL front end, on glslc or glslang from the system.

Every first call of a Python kernel loads this file, so the rest is imported when it is needed.
"""

from __future__ import annotations

from spvbuild.plugin import FrontEnd, hookimpl, later

_GRAPHICS = ("vert", "frag", "geom", "tesc", "tese", "mesh", "task")
STAGES = ("comp", *_GRAPHICS, "rgen", "rint", "rahit", "rchit", "rmiss", "rcall")


@hookimpl
def spvbuild_front_ends() -> list[FrontEnd]:
    """Declare the GLSL front end."""
    compile = later(f"{__name__}.jobs:compile_jobs")
    toolchain = later(f"{__name__}.compilers:toolchain")
    suffixes = [".glsl", *(f".{stage}" for stage in STAGES)]
    return [FrontEnd("glsl", suffixes, compile, later(f"{__name__}.sources:scan"), toolchain)]
