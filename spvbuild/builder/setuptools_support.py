"""The adjustments that setuptools needs as the wrapped backend. Only this module patches it."""

from __future__ import annotations

import configparser
import json
import os
import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import setuptools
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
    Finder.DEFAULT_EXCLUDE = (*usual, *skipped, *(f"{name}.*" for name in skipped))
    try:
        yield
    finally:
        Finder.DEFAULT_EXCLUDE = usual


@contextmanager
def staging_in(folder: Path) -> Iterator[None]:
    """Stage the wheel in `folder`: in `build/lib`, setuptools ships whatever was ever put there."""
    before = os.environ.get(_EXTRA_CONFIG)
    options = configparser.ConfigParser()
    options.read(before or (), "utf-8")
    place = str(folder).replace("%", "%%")
    options.read_dict(
        {
            "build": {"build_lib": os.path.join(place, "lib")},
            "bdist": {"bdist_base": os.path.join(place, "bdist")},
        }
    )
    with (folder / "options.cfg").open("w", encoding="utf-8") as file:
        options.write(file)
    os.environ[_EXTRA_CONFIG] = file.name  # A hook has a process of its own.
    try:
        yield
    finally:
        del os.environ[_EXTRA_CONFIG]
        os.environ.update({_EXTRA_CONFIG: before} if before else {})


@skipping_folders_without_python()
def report_packages(answer: str) -> None:
    """Write the folder of each package of the working directory's project to `answer`, as JSON."""

    def report(**attributes: Any) -> NoReturn:
        distribution = attributes.pop("distclass", setuptools.Distribution)(attributes)
        distribution.script_name = "setup.py"
        distribution.parse_config_files()
        distribution.set_defaults()
        locator = build_py(distribution)
        locator.package_dir = distribution.package_dir or {}
        folders = {name: locator.get_package_dir(name) for name in distribution.packages or ()}
        for name in distribution.py_modules or ():
            package, _, stem = name.rpartition(".")
            folders[name] = str(Path(locator.get_package_dir(package), f"{stem}.py"))
        Path(answer).write_text(json.dumps(folders), "utf-8")
        raise SystemExit

    setuptools.setup = sys.modules["distutils.core"].setup = report  # type: ignore[attr-defined]
    try:
        if (script := Path("setup.py").absolute()).exists():
            sys.argv = [script.name, "egg_info"]
            runpy.run_path(str(script), run_name="__main__")
        report()
    except Exception as error:
        raise SystemExit(f"{type(error).__name__}: {error}") from None
