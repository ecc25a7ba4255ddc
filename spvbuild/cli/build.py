"""`spvbuild build`."""

from __future__ import annotations

from pathlib import Path

from spvbuild.artifact.manifest import ALTERNATIVE, FOLDER
from spvbuild.builder.build import build_kernels, wheel_files
from spvbuild.builder.files import write_whole
from spvbuild.builder.project import absolute
from spvbuild.cli.selection import LOOSE, select_kernels
from spvbuild.errors import BuildError


def run(path: Path, output: Path | None) -> None:
    project, kernels = select_kernels(path)
    folder = absolute(output or project.root / "build" / "spvbuild")
    is_loose = LOOSE in project.packages
    if not is_loose and any(
        folder / name.split(".")[0] in project.packages.values() for name in project.packages
    ):
        raise BuildError("inside its package, the output would go stale; choose another -o")
    built = build_kernels(kernels)
    files = {
        folder.joinpath(*place.parts[2:] if is_loose else place.parts): data
        for place, data in wheel_files(built).items()
    }
    for kernel in kernels:
        if kernel.source.path in files:
            raise BuildError(f"the output would overwrite {kernel.source.name}; choose another -o")
    for file, data in files.items():
        if not file.is_file() or file.read_bytes() != data:
            write_whole(file, data)
    if not is_loose:
        for top in {name.split(".")[0] for name in project.packages}:
            for old in (folder / top / FOLDER).rglob("*"):
                if old.suffix in (".spv", ".json", ALTERNATIVE) and old not in files:
                    old.unlink()
    print(f"{len(built)} kernel{'s' * (len(built) != 1)} in {output or folder}")
