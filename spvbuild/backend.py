"""The PEP 517 and PEP 660 hooks: setuptools builds the package, and we add its kernels."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

from setuptools import build_meta
from setuptools.build_meta import (
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_editable,
    prepare_metadata_for_build_wheel,
)

from spvbuild.builder import archives
from spvbuild.builder.build import build_kernels, wheel_files
from spvbuild.builder.discovery import discover, needed_files
from spvbuild.builder.project import Project
from spvbuild.errors import exit_on_error

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]

ConfigSettings = dict[str, Any] | None


@exit_on_error
def build_wheel(
    wheel_directory: str,
    config_settings: ConfigSettings = None,
    metadata_directory: str | None = None,
) -> str:
    kernels = discover(Project(Path.cwd()))
    files = wheel_files(build_kernels(kernels))
    sources = {place: path for k in kernels for place, path in k.installed_inputs().items()}
    with tempfile.TemporaryDirectory(prefix="spvbuild-") as drafts:
        name = build_meta.build_wheel(drafts, config_settings, metadata_directory)
        archives.finish_wheel(Path(drafts, name), Path(wheel_directory, name), files, sources)
    return name


@exit_on_error
def build_sdist(sdist_directory: str, config_settings: ConfigSettings = None) -> str:
    project = Project(Path.cwd())
    needed = needed_files(project, discover(project))
    files = {path.relative_to(project.root).as_posix(): path for path in needed}
    with tempfile.TemporaryDirectory(prefix="spvbuild-") as drafts:
        name = build_meta.build_sdist(drafts, config_settings)
        archives.finish_sdist(Path(drafts, name), Path(sdist_directory, name), files)
    return name


@exit_on_error
def build_editable(
    wheel_directory: str,
    config_settings: ConfigSettings = None,
    metadata_directory: str | None = None,
) -> str:
    # The loader builds from the sources; building now reports a broken one and fills the cache.
    wheel_files(build_kernels(discover(Project(Path.cwd()))))
    return build_meta.build_editable(wheel_directory, config_settings, metadata_directory)
