"""The PEP 517 and PEP 660 hooks: setuptools builds the package, and we add its kernels."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from setuptools import build_meta

from spvbuild import stubs
from spvbuild.builder import archives, link_trees
from spvbuild.builder.build import Snapshot, build_kernels
from spvbuild.builder.built import wheel_files
from spvbuild.builder.discovery import build_requirements, discover, needed_files
from spvbuild.builder.project import Project
from spvbuild.builder.setuptools_support import skipping_folders_without_python, staging_in
from spvbuild.errors import exit_on_error
from spvbuild.machine import infrequent_gc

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
_P = ParamSpec("_P")
_Result = TypeVar("_Result")


def _hook(hook: Callable[_P, _Result]) -> Callable[_P, _Result]:
    return exit_on_error(infrequent_gc()(skipping_folders_without_python()(hook)))


get_requires_for_build_sdist = _hook(build_meta.get_requires_for_build_sdist)
prepare_metadata_for_build_wheel = _hook(build_meta.prepare_metadata_for_build_wheel)


@_hook
def get_requires_for_build_wheel(config_settings: ConfigSettings = None) -> list[str]:
    """Return what setuptools and the front ends in use need for a wheel."""
    ours = build_requirements(Path.cwd())
    return [*build_meta.get_requires_for_build_wheel(config_settings), *ours]


@_hook
def get_requires_for_build_editable(config_settings: ConfigSettings = None) -> list[str]:
    """Return what setuptools and the front ends in use need for an editable install."""
    ours = build_requirements(Path.cwd())
    return [*build_meta.get_requires_for_build_editable(config_settings), *ours]


@_hook
def build_wheel(
    wheel_directory: str,
    config_settings: ConfigSettings = None,
    metadata_directory: str | None = None,
) -> str:
    """Build the project's wheel with its kernels, and return the file's name."""
    project = Project(Path.cwd())
    kernels = discover(project)
    built = build_kernels(kernels, snapshot := Snapshot(kernels))
    with tempfile.TemporaryDirectory(prefix="spvbuild-") as drafts:
        with staging_in(Path(drafts)):
            name = build_meta.build_wheel(drafts, config_settings, metadata_directory)
        if edited := snapshot.changed():  # By setup.py, or by an editor.
            built = build_kernels(discover(project))
        stubs.warn_of_stale(project, built)
        archives.match_shipped_sources(Path(drafts, name), built, edited)
        archives.finish_wheel(Path(drafts, name), Path(wheel_directory, name), wheel_files(built))
    return name


@_hook
def build_sdist(sdist_directory: str, config_settings: ConfigSettings = None) -> str:
    """Build the project's sdist with all that its kernels need, and return the file's name."""
    project = Project(Path.cwd())
    needed = needed_files(project, discover(project))
    files = {path.relative_to(project.root).as_posix(): path for path in needed}
    with tempfile.TemporaryDirectory(prefix="spvbuild-") as drafts:
        name = build_meta.build_sdist(drafts, config_settings)
        archives.finish_sdist(Path(drafts, name), Path(sdist_directory, name), files)
    return name


@_hook
def prepare_metadata_for_build_editable(
    metadata_directory: str, config_settings: ConfigSettings = None
) -> str:
    """Write the metadata, with the build's requirements: an editable install builds as it runs."""
    name = build_meta.prepare_metadata_for_build_editable(metadata_directory, config_settings)
    file = Path(metadata_directory, name, "METADATA")
    file.write_bytes(archives.add_requirements(build_requirements(Path.cwd()), file.read_bytes()))
    return name


@_hook
def build_editable(
    wheel_directory: str,
    config_settings: ConfigSettings = None,
    metadata_directory: str | None = None,
) -> str:
    """Build an editable wheel, which has no kernels, and return the file's name."""
    # The loader builds from the sources; building now reports a broken one and fills the cache.
    project = Project(Path.cwd())
    wheel_files(build_kernels(discover(project)))
    with tempfile.TemporaryDirectory(prefix="spvbuild-") as drafts:
        name = build_meta.build_editable(drafts, config_settings, metadata_directory)
        needed = build_requirements(project.root)
        archives.finish_wheel(Path(drafts, name), Path(wheel_directory, name), {}, needed)
    link_trees.record_origins(project.root, project.packages)
    return name
