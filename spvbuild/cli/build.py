"""`spvbuild build`: writes the kernels' files as a wheel would hold them."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from spvbuild.artifact.manifest import ALTERNATIVE, KERNEL_FOLDER
from spvbuild.builder.build import build_kernels
from spvbuild.builder.built import wheel_files
from spvbuild.builder.project import Project, absolute
from spvbuild.builder.trace import Trace
from spvbuild.cli.selection import select_kernels
from spvbuild.errors import BuildError
from spvbuild.files import write_atomically


def run(path: Path, output: Path | None, dump: str | None, times: bool) -> None:
    """Build the kernels under `path` into `output`, and remove a whole project's stale files."""
    project, kernels, is_whole_project = select_kernels(path)
    folder = absolute(output or project.root / "build" / "spvbuild")
    if is_whole_project and any(
        source.with_suffix("") == folder.joinpath(*name.split("."))
        for name, source in project.packages.items()
    ):
        raise BuildError("inside its package, the output would go stale; choose another -o")
    built = build_kernels(kernels, trace=Trace(dump, times))
    files = {
        folder.joinpath(*place.parts if is_whole_project else place.parts[2:]): data
        for place, data in wheel_files(built).items()
    }
    for kernel in kernels:
        if kernel.source.path in files:
            raise BuildError(f"the output would overwrite {kernel.source.name}; choose another -o")
    for file, data in files.items():
        if not file.is_file() or file.read_bytes() != data:
            write_atomically(file, data)
    if is_whole_project:
        earlier = (
            _built_before(project, folder) if output else folder.rglob(f"{KERNEL_FOLDER}/**/*")
        )
        for old in list(earlier):
            if old.suffix in (".spv", ".json", ALTERNATIVE) and old.is_file() and old not in files:
                old.unlink()
    print(f"{len(built)} kernel{'s' * (len(built) != 1)} in {output or folder}")


def _built_before(project: Project, folder: Path) -> Iterator[Path]:
    """The files of this project's earlier builds. Others' lone modules may share the folder."""
    for name, source in project.packages.items():
        if "." not in name and source.is_file():
            yield from (folder / KERNEL_FOLDER).glob(f"{name}.*")
    for top in {name.split(".")[0] for name in project.packages}:
        yield from (folder / top / KERNEL_FOLDER).rglob("*")
