"""A built kernel, and the files that a wheel carries for it."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath

from spvbuild.artifact import manifest
from spvbuild.artifact.encoding import encode
from spvbuild.builder.discovery import KernelFile
from spvbuild.builder.pipeline import Result
from spvbuild.builder.stored import Stored
from spvbuild.errors import BuildError
from spvbuild.plugin import Remark


@dataclass(eq=False)
class Built:
    """A shader, or one function of a Python source."""

    kernel: KernelFile
    stem: str
    inputs: tuple[manifest.Input, ...] = ()
    stored: list[Stored] = field(default_factory=list)
    """One for each variant."""

    @property
    def results(self) -> list[Result]:
        return [each.result() for each in self.stored]

    @cached_property
    def name(self) -> str:
        """Its source's, then its function's."""
        return self.kernel.source.name + self.stem.removeprefix(self.kernel.stem).replace(".", ": ")

    def show_warnings(self) -> None:
        show_warnings(self.kernel.source.name, [r for each in self.stored for r in each.remarks])

    def files(self) -> dict[str, bytes]:
        """By name, within the kernel's folder."""
        stem, builds = self.stem, tuple(each.outline() for each in self.stored)
        settings = self.kernel.settings
        options = settings.bounds, settings.disable, settings.plugins
        described = manifest.Manifest(self.kernel.installed.name, self.inputs, builds, *options)
        binaries = {
            manifest.binary_name(stem, build["variant"], suffix): spirv
            for build, each in zip(builds, self.stored, strict=True)
            for suffix, spirv in zip(
                manifest.suffixes(len(each.modules)), each.modules, strict=True
            )
        }
        return {**binaries, f"{stem}.json": encode(described)}


def wheel_files(built: Iterable[Built]) -> dict[PurePosixPath, bytes]:
    """Every file, by its path in the wheel. Prints the passes' warnings."""
    files: dict[PurePosixPath, bytes] = {}
    owners: dict[str, str] = {}
    for each in built:
        each.show_warnings()
        folder = each.kernel.folder
        for file, data in each.files().items():
            path = folder / file
            if (other := owners.setdefault(str(path).casefold(), each.name)) != each.name:
                raise BuildError(
                    f"{other} and {each.name} would both be built to {path}; rename one"
                )
            files[path] = data
    return files


def show_warnings(name: str, remarks: Iterable[Remark]) -> None:
    for remark in dict.fromkeys(remarks):
        if remark.is_warning:
            print(f"{remark.line or name}: warning: {remark.text}", file=sys.stderr)
