"""The Slang and HLSL front ends, on slangc or else the compiler in the slangpy wheel."""

from __future__ import annotations

from spvbuild.plugin import FrontEnd, hookimpl, later


@hookimpl
def spvbuild_front_ends() -> list[FrontEnd]:
    """Declare the Slang and HLSL front ends."""
    return [
        FrontEnd(
            name,
            [f".{name}"],
            compile=later(f"{package}.jobs:compile_jobs"),
            scan=later(f"{package}.sources:scan"),
            toolchain=later(f"{__name__}.compilers:toolchain"),
            requires=later(f"{__name__}.compilers:requirements"),
        )
        for name, package in (("slang", __name__), ("hlsl", f"{__name__}.hlsl"))
    ]
