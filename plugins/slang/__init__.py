"""The Slang front end, on slangc from the system or else the compiler in the slangpy wheel."""

from __future__ import annotations

from spvbuild.plugin import FrontEnd, hookimpl, later


@hookimpl
def spvbuild_front_ends() -> list[FrontEnd]:
    return [
        FrontEnd(
            "slang",
            [".slang"],
            compile=later(f"{__name__}.jobs:compile_jobs"),
            scan=later(f"{__name__}.sources:scan"),
            toolchain=later(f"{__name__}.compilers:toolchain"),
            requires=later(f"{__name__}.compilers:requirements"),
        )
    ]
