"""The front ends for prebuilt SPIR-V: `.spv` and `.spvasm`."""

from __future__ import annotations

from spvbuild.plugin import FrontEnd, hookimpl, later


@hookimpl
def spvbuild_front_ends() -> list[FrontEnd]:
    """Declare the front ends for binary modules and for assembly."""
    toolchain = later(f"{__name__}.prebuilt:toolchain")
    return [
        FrontEnd(name, [f".{name}"], later(read), toolchain=toolchain, takes_defines=False)
        for name, read in (
            ("spv", f"{__name__}.prebuilt:read_binaries"),
            ("spvasm", f"{__name__}.prebuilt:read_assembly"),
        )
    ]
