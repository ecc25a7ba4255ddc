"""Builds a Python kernel that is already in this process: a script's, or an editable install's."""

from __future__ import annotations

from pathlib import Path, PurePosixPath

from spvbuild.artifact.manifest import Manifest
from spvbuild.builder.blame import blaming
from spvbuild.builder.build import build_part
from spvbuild.builder.built import Built
from spvbuild.builder.discovery import KernelFile
from spvbuild.builder.links import original
from spvbuild.builder.project import absolute, enclosing_project
from spvbuild.builder.registry import registry_for
from spvbuild.builder.settings import Settings, read_settings
from spvbuild.errors import BuildError
from spvbuild.ir.collector import collector_paused
from spvbuild.lang.definition import Definition
from spvbuild.lang.functions import file_of
from spvbuild.lang.recorder import Recorder
from spvbuild.plugin import Live, Scan, Source


@collector_paused()  # The compiler's imports make many objects, and no garbage.
def build_function(
    definition: Definition, recorder: Recorder, stale: Manifest | None
) -> tuple[Built, Live]:
    """`stale` is the manifest of the kernel in a wheel, if that will no longer do."""
    path = original(absolute(Path(file_of(definition.function))))
    root = enclosing_project(path.parent) if path.is_file() else None
    source = Source(path, root or path.parent)
    settings = read_settings(root).for_source(source.name) if root else Settings()
    settings = _settings_in(stale) if stale else settings
    registry = registry_for(source.root, settings.plugins)
    front_end = registry.front_ends[".py"]
    assert front_end.functions is not None
    with blaming(f"{source.name}: the front end {front_end.name!r} failed"), recorder.active():
        live = front_end.functions.compile_live(definition, source)
    place = PurePosixPath(path.name)
    kernel = KernelFile(source, settings, registry, front_end, Scan(), place, place.stem)
    built = build_part(kernel, live.part)
    built.show_warnings()
    return built, live


def _settings_in(manifest: Manifest) -> Settings:
    """A manifest may not make code run, so no plugin is loaded on its word."""
    if manifest.plugins:
        raise BuildError(
            f"its package was built with plugins ({', '.join(manifest.plugins)}); build and install"
            " the package again"
        )
    bounds = manifest.bounds if manifest.bounds in ("zero", "off") else "raise"
    return Settings(bounds=bounds, disable=manifest.disable)
