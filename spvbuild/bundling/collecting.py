"""What a bundle needs: all of the runtime, every kernel built, and no compiler."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

import spvbuild
from spvbuild.artifact.manifest import KERNEL_FOLDER
from spvbuild.builder.build import build_kernels
from spvbuild.builder.built import wheel_files
from spvbuild.builder.discovery import KernelFile, discover, kernels_among
from spvbuild.builder.link_trees import resolve_link
from spvbuild.builder.project import Project, enclosing_project, loose_packages
from spvbuild.errors import exit_on_error
from spvbuild.files import write_atomically
from spvbuild.loader.pipeline_passes import RUNNER

_AT_RUN_TIME = ("lang", "loader", "runtime")
_OUR_DATA = ("ir/grammar.json", "runtime/vulkan/strided.spv", "runtime/vulkan/probe.spv")
_LOADED_BY_NAME = re.compile(rb"""\bload\(\s*(?:package\s*=\s*)?["']([A-Za-z_]\w*)[\w.]*["']\s*,""")


@exit_on_error
def hook(api: Any) -> None:
    """Add the runtime, its data and the application's kernels to PyInstaller's analysis."""
    from PyInstaller.config import CONF

    home = Path(spvbuild.__file__).parent
    files = (file for folder in _AT_RUN_TIME for file in sorted((home / folder).rglob("*.py")))
    api.add_imports(*(each.run.partition(":")[0] for each in RUNNER.passes))
    names = (".".join(file.relative_to(home.parent).with_suffix("").parts) for file in files)
    api.add_imports("_cffi_backend", *(name.removesuffix(".__init__") for name in names))
    api.add_datas([(str(home / file), f"spvbuild/{posixpath.dirname(file)}") for file in _OUR_DATA])

    graph, work = api.module_graph, Path(CONF["workpath"], "spvbuild")
    for name in sorted(_packages_loaded_by_name(graph)):
        with suppress(ImportError):
            graph.import_hook(name)
            api.add_imports(name)
    for place, data in _kernel_files(graph).items():
        write_atomically(work / place, data)
        api.add_datas([(str(work / place), str(place.parent))])


def _sources(graph: Any) -> Iterator[tuple[Any, Path]]:
    """Each module and script of the application that is there as Python text."""
    for node in graph.iter_graph():
        path = Path(getattr(node, "filename", None) or "")
        is_ours = str(node.identifier).partition(".")[0] == "spvbuild"
        if path.suffix in (".py", ".pyw") and not is_ours and path.is_file():
            yield node, path


def _packages_loaded_by_name(graph: Any) -> set[str]:
    """The packages in calls like `spv.load("demo", ...)`, which PyInstaller sees no import of."""
    texts = (path.read_bytes() for _, path in _sources(graph))
    return {
        n.decode() for text in texts if b"spvbuild" in text for n in _LOADED_BY_NAME.findall(text)
    }


def _kernel_files(graph: Any) -> dict[PurePosixPath, bytes]:
    """The application's kernel files. What a wheel installed is copied, and the rest is built."""
    files: dict[PurePosixPath, bytes] = {}
    projects: dict[Path, list[KernelFile]] = {}
    built: set[Path] = set()
    for name, folder in _top_level_packages(graph):
        for file in filter(Path.is_file, (folder / KERNEL_FOLDER).rglob("*")):
            files[PurePosixPath(name, *file.relative_to(folder).parts)] = file.read_bytes()
        if root := enclosing_project(resolve_link(folder)):
            projects[root] = projects[root] if root in projects else discover(Project(root))
            kernels = [kernel for kernel in projects[root] if str(kernel.top) == name]
            files |= wheel_files(build_kernels(kernels))
            built |= {kernel.source.path for kernel in kernels}
    for node, path in _sources(graph):
        module = "__main__" if type(node).__name__ == "Script" else str(node.identifier)
        parts = module.split(".") + ["__init__"] * (path.stem == "__init__")
        top = path.parents[len(parts) - 2] if 1 < len(parts) <= len(path.parts) else None
        if top is None and (own := list((path.parent / KERNEL_FOLDER).glob(f"{module}.*"))):
            files |= {PurePosixPath(KERNEL_FOLDER, file.name): file.read_bytes() for file in own}
        elif not (top and (top / KERNEL_FOLDER).is_dir()) and resolve_link(path) not in built:
            files |= _built_alone(resolve_link(path), PurePosixPath("/".join(parts) + ".py"))
    return files


def _top_level_packages(graph: Any) -> Iterator[tuple[str, Path]]:
    for node in graph.iter_graph():
        if "." not in (name := str(node.identifier)) and name != "spvbuild":
            yield from ((name, Path(each)) for each in getattr(node, "packagepath", None) or ())


def _built_alone(path: Path, place: PurePosixPath) -> dict[PurePosixPath, bytes]:
    """The kernels of a script, or of a module that no wheel of ours installed."""
    if b"spvbuild" not in path.read_bytes():
        return {}
    project = Project(enclosing_project(path.parent) or path.parent, loose_packages([path]))
    return wheel_files(build_kernels(kernels_among(project, [(path, place)])))
