"""For a child process in a project's folder: writes its packages' folders to a file, as JSON."""

from __future__ import annotations

import json
import runpy
import sys
from pathlib import Path
from typing import Any, NoReturn

import setuptools
from setuptools.command.build_py import build_py

from spvbuild.builder.flat_layout import skipping_folders_without_python


@skipping_folders_without_python()
def main(answer: str) -> None:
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
