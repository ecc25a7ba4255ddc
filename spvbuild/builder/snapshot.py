"""The sources as they were when a build began. Someone may save one while it runs."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from spvbuild.artifact.manifest import Input, as_plainly_saved, source_checksum
from spvbuild.builder.discovery import KernelFile
from spvbuild.digests import digest


class _Content(NamedTuple):
    digest: str
    checksum: int


class Snapshot:
    def __init__(self, kernels: Iterable[KernelFile]) -> None:
        paths = {path for kernel in kernels for path in kernel.files}
        self._contents = {path: _content(path) for path in paths}

    def digests(self, kernel: KernelFile) -> list[tuple[str, str]]:
        """The name and digest of the source and of all that it includes."""
        return [(kernel.source.name_of(p), self._contents[p].digest) for p in kernel.files]

    def inputs(self, kernel: KernelFile) -> tuple[Input, ...]:
        """Those that could be installed with it, for the loader to compare."""
        return tuple(
            Input(place.relative_to(kernel.top).as_posix(), self._contents[path].checksum)
            for place, path in kernel.installed_inputs().items()
        )

    def changed(self, among: Iterable[Path] | None = None) -> set[Path]:
        return {path for path in among or self._contents if _content(path) != self._contents[path]}


def _content(path: Path) -> _Content:
    data = path.read_bytes()
    return _Content(digest(as_plainly_saved(data)), source_checksum(data))
