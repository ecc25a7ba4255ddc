"""The PEP 517 and PEP 660 hooks: setuptools builds the package, and we add its kernels."""

from __future__ import annotations

import configparser
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from setuptools import build_meta

from spvbuild import stubs
from spvbuild.builder import archives, links
from spvbuild.builder.build import build_kernels
from spvbuild.builder.built import wheel_files
from spvbuild.builder.discovery import build_requirements, discover, needed_files
from spvbuild.builder.environment import environment
from spvbuild.builder.flat_layout import skipping_folders_without_python
from spvbuild.builder.project import Project
from spvbuild.builder.snapshot import Snapshot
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
_P = ParamSpec("_P")
_Result = TypeVar("_Result")


def _hook(hook: Callable[_P, _Result]) -> Callable[_P, _Result]:
    return exit_on_error(skipping_folders_without_python()(hook))


get_requires_for_build_sdist = _hook(build_meta.get_requires_for_build_sdist)
prepare_metadata_for_build_wheel = _hook(build_meta.prepare_metadata_for_build_wheel)


@_hook
def get_requires_for_build_wheel(config_settings: ConfigSettings = None) -> list[str]:
    ours = build_requirements(Path.cwd())
    return [*build_meta.get_requires_for_build_wheel(config_settings), *ours]


@_hook
def get_requires_for_build_editable(config_settings: ConfigSettings = None) -> list[str]:
    ours = build_requirements(Path.cwd())
    return [*build_meta.get_requires_for_build_editable(config_settings), *ours]


@_hook
def build_wheel(
    wheel_directory: str,
    config_settings: ConfigSettings = None,
    metadata_directory: str | None = None,
) -> str:
    project = Project(Path.cwd())
    kernels = discover(project)
    built = build_kernels(kernels, snapshot := Snapshot(kernels))
    with tempfile.TemporaryDirectory(prefix="spvbuild-") as drafts:
        with _staging_in(Path(drafts)):
            name = build_meta.build_wheel(drafts, config_settings, metadata_directory)
        if edited := snapshot.changed():  # By setup.py, or by someone who did not wait.
            built = build_kernels(discover(project))
        stubs.warn_of_stale(project, built)
        archives.match_shipped_sources(Path(drafts, name), built, edited)
        archives.finish_wheel(Path(drafts, name), Path(wheel_directory, name), wheel_files(built))
    return name


@_hook
def build_sdist(sdist_directory: str, config_settings: ConfigSettings = None) -> str:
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
    """An editable install builds as it runs, so it needs then what a wheel needs only now."""
    name = build_meta.prepare_metadata_for_build_editable(metadata_directory, config_settings)
    file = Path(metadata_directory, name, "METADATA")
    file.write_bytes(archives.requiring(build_requirements(Path.cwd()), file.read_bytes()))
    return name


@_hook
def build_editable(
    wheel_directory: str,
    config_settings: ConfigSettings = None,
    metadata_directory: str | None = None,
) -> str:
    # The loader builds from the sources; building now reports a broken one and fills the cache.
    project = Project(Path.cwd())
    wheel_files(build_kernels(discover(project)))
    with tempfile.TemporaryDirectory(prefix="spvbuild-") as drafts:
        name = build_meta.build_editable(drafts, config_settings, metadata_directory)
        needed = build_requirements(project.root)
        archives.finish_wheel(Path(drafts, name), Path(wheel_directory, name), {}, needed)
    links.record_origins(project.root, project.packages)
    return name


@contextmanager
def _staging_in(folder: Path) -> Iterator[None]:
    """In `build/lib`, setuptools trusts file times, and ships whatever was ever put there."""
    options = configparser.ConfigParser()
    options.read(os.environ.get("DIST_EXTRA_CONFIG", ()), "utf-8")
    place = str(folder).replace("%", "%%")
    options.read_dict(
        {
            "build": {"build_lib": os.path.join(place, "lib")},
            "bdist": {"bdist_base": os.path.join(place, "bdist")},
        }
    )
    with (folder / "options.cfg").open("w", encoding="utf-8") as file:
        options.write(file)
    with environment({"DIST_EXTRA_CONFIG": file.name}):
        yield
