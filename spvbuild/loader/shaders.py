"""`load`: finds a shader's built module, and makes sure that it is whole and not stale."""

from __future__ import annotations

import importlib.util
import os
import posixpath
from collections.abc import Callable
from functools import partial

from spvbuild.artifact.manifest import (
    FOLDER,
    Manifest,
    binary_names,
    checksum,
    decode,
    source_digest,
)
from spvbuild.errors import ArgumentTypeError, LoadError, suggestion
from spvbuild.runtime.kernel import Kernel
from spvbuild.runtime.program import Loaded

_Reader = Callable[[str], bytes | None]


def load(
    package: str,
    path: str | os.PathLike[str],
    variant: str | None = None,
    entry: str | None = None,
) -> Kernel:
    """A built shader, by its source's path in `package`, with or without the suffix.

    Nothing is read until its first use.
    """
    if not isinstance(package, str) or not package or not isinstance(path, str | os.PathLike):
        raise ArgumentTypeError('load takes a package\'s name and a path: load("demo", "blur")')
    top, *inner = package.split(".")
    inside = posixpath.normpath(posixpath.join(*inner, os.fspath(path).replace("\\", "/")))
    if inside.split("/")[0] in ("", ".", ".."):
        raise LoadError(f"{os.fspath(path)!r} is not a path inside the package {package!r}")
    name = f"{top}/{inside}" if variant is None else f"{top}/{inside}@{variant}"
    return Kernel(name, partial(_find, top, inside, variant), entry)


def _find(package: str, path: str, variant: str | None) -> Loaded:
    spec = importlib.util.find_spec(package)
    if spec is None or not spec.submodule_search_locations:
        raise LoadError(f"there is no package {package!r} to load {path!r} from")
    locations = list(spec.submodule_search_locations)  # A namespace package has several.
    get_data = getattr(spec.loader, "get_data", _read_file)  # It may be inside a zip file.
    parent, name = posixpath.split(path)
    label = f"{package}/{path}"

    read = partial(_read, get_data)
    for location in locations:
        read_built = partial(read, location, FOLDER, parent)
        if found := _manifest(read_built, name, label):
            _require_fresh(found[1], partial(read, location), package, label)
            return _module(read_built, partial(read, location), *found, variant, label)

    if found_in_project := _from_project(package, path, variant, label):
        return found_in_project
    folders = [os.path.join(location, FOLDER, parent) for location in locations]
    raise _not_found(label, name, [n for f in folders if os.path.isdir(f) for n in os.listdir(f)])


def _from_project(package: str, path: str, variant: str | None, label: str) -> Loaded | None:
    """For a package that runs from its project's folder, as after an editable install."""
    from spvbuild.builder.editable import build_namesakes, source_folders

    for folder, rest in source_folders(package, path):
        files = build_namesakes(package, folder, rest)
        if found := _manifest(files.get, rest.name, label):
            return _module(
                files.get, partial(_read, _read_file, str(folder)), *found, variant, label
            )
        if files:
            raise _not_found(label, rest.name, list(files))
    return None


def _read(get_data: Callable[[str], bytes], *parts: str) -> bytes | None:
    try:
        return get_data(os.path.normpath(os.path.join(*parts)))
    except OSError:
        return None


def _read_file(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _manifest(read: _Reader, name: str, label: str) -> tuple[str, Manifest] | None:
    """The stem of the shader's files, and its manifest."""
    for stem in dict.fromkeys([posixpath.splitext(name)[0], name]):
        if (data := read(f"{stem}.json")) is not None:
            manifest = decode(data, f"the manifest of {label}")
            if name in (stem, manifest.source):
                return stem, manifest
    return None


def _require_fresh(manifest: Manifest, read: _Reader, package: str, label: str) -> None:
    for path, built_from in manifest.inputs:
        if (data := read(path)) is not None and source_digest(data) != built_from:
            raise LoadError(
                f"{package}/{path} has changed since {label} was built;"
                " install the package again, or use an editable install, which follows edits"
            )


def _module(
    read: _Reader,
    read_source: _Reader,
    stem: str,
    manifest: Manifest,
    variant: str | None,
    label: str,
) -> Loaded:
    builds = {build.variant: build for build in manifest.builds}
    if variant not in builds:
        hint = suggestion(str(variant), filter(None, builds))
        raise LoadError(f"{label} has no variant {variant!r}{hint}")
    build = builds[variant]

    def module(version: int) -> bytes:
        spirv = read(binary_names(stem, build)[version])
        if spirv is None or checksum(spirv) != build.versions[version].binary.checksum:
            raise LoadError(
                f"the module of {label} is missing or damaged; install its package again"
            )
        return spirv

    def source(file: str) -> bytes | None:
        paths = [path for path, _ in manifest.inputs if f"/{file}".endswith(f"/{path}")]
        return read_source(max(paths, key=len)) if paths else None

    return Loaded(build, module, source)


def _not_found(label: str, name: str, neighbours: list[str]) -> LoadError:
    stems = sorted(file.removesuffix(".json") for file in neighbours if file.endswith(".json"))
    if namesakes := [stem for stem in stems if posixpath.splitext(stem)[0] == name]:
        return LoadError(f"{label} could be {' or '.join(namesakes)}; give the suffix")
    hint = suggestion(name, stems) or '; is its build-backend "spvbuild.backend"?'
    return LoadError(f"there is no built shader {label}{hint}")
