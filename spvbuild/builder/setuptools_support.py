"""The adjustments that setuptools needs as the wrapped backend. Only this module patches it."""

from __future__ import annotations

import configparser
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import setuptools
from setuptools.command.build import build
from setuptools.command.build_py import build_py
from setuptools.discovery import FlatLayoutPackageFinder as Finder

from spvbuild.artifact.manifest import KERNEL_FOLDER

_EXTRA_CONFIG = "DIST_EXTRA_CONFIG"


@contextmanager
def skipping_folders_without_python() -> Iterator[None]:
    """Keep automatic discovery from taking `include/` or an output folder for a second package."""
    usual = Finder.DEFAULT_EXCLUDE
    folders = [f for f in Path().iterdir() if f.name.isidentifier() and f.name not in usual]
    has_package = any((folder / "__init__.py").is_file() for folder in folders)
    skipped = [
        folder.name
        for folder in filter(Path.is_dir, folders)
        if (has_package or (folder / KERNEL_FOLDER).is_dir()) and not any(folder.rglob("*.py"))
    ]
    excluded = (*usual, *skipped, *(f"{name}.*" for name in skipped))
    with _patched(Finder, "DEFAULT_EXCLUDE", excluded):
        yield


@contextmanager
def staging_in(folder: Path, only_python: bool) -> Iterator[dict[str, Path]]:
    """Stage the wheel in `folder`: in `build/lib`, setuptools ships whatever was ever put there.

    Yields a table that gets the packages which cannot be traced from the wheel. setuptools ships
    no shader unless told to, so a package of shaders leaves nothing there to know it by.
    """
    untraceable: dict[str, Path] = {}
    root, run_commands = Path.cwd(), setuptools.Distribution.run_commands

    def run(distribution: Any) -> None:
        if only_python:
            distribution.cmdclass = {}
            for name in ("ext_modules", "libraries", "scripts", "data_files", "headers"):
                setattr(distribution, name, [])
        run_commands(distribution)
        copier: build_py = distribution.get_command_obj("build_py")
        for name in copier.packages or ():
            source = Path(os.path.abspath(copier.get_package_dir(name)))
            is_bare = all(file.name == "__init__.py" for file in source.glob("*.py"))
            if is_bare or not source.is_relative_to(root):
                untraceable[name] = source

    place = str(folder).replace("%", "%%")
    options = {
        "build": {"build_lib": os.path.join(place, "lib")},
        "bdist": {"bdist_base": os.path.join(place, "bdist")},
    }
    with ExitStack() as patches:
        if only_python:
            options["egg_info"] = {"egg_base": place}
            options["build"]["build_base"] = os.path.join(place, "build")
            patches.enter_context(_patched(build, "get_sub_commands", lambda _: ["build_py"]))
        patches.enter_context(_with_options(options, folder / "options.cfg"))
        patches.enter_context(_patched(setuptools.Distribution, "run_commands", run))
        yield untraceable


@contextmanager
def _with_options(added: dict[str, dict[str, str]], path: Path) -> Iterator[None]:
    before = os.environ.get(_EXTRA_CONFIG)
    options = configparser.ConfigParser()
    options.read(before or (), "utf-8")
    options.read_dict(added)
    with path.open("w", encoding="utf-8") as file:
        options.write(file)
    os.environ[_EXTRA_CONFIG] = file.name  # A hook has a process of its own.
    try:
        yield
    finally:
        del os.environ[_EXTRA_CONFIG]
        os.environ.update({_EXTRA_CONFIG: before} if before else {})


@contextmanager
def _patched(owner: type, name: str, value: object) -> Iterator[None]:
    usual = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, usual)
