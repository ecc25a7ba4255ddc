"""MkDocs hooks: the site mirrors the repository, and its reference must have every public name."""

import argparse
import dataclasses
import logging
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

# By name, or mypy would check all of spvbuild again with the tools.
spvbuild, cli, settings = map(
    import_module, ("spvbuild", "spvbuild.cli", "spvbuild.builder.settings")
)

ROOT = Path(__file__).resolve().parent.parent
SOURCES = ("*.md", "docs/**/*.*", "examples/**/README.md", "examples/**/*.py", "examples/**/*.comp")
log = logging.getLogger("mkdocs.hooks")  # In a strict build, a warning is a failure.


def on_files(files: Files, config: Any) -> Files:
    """Give each file its path in the repository, so that a link works there and on the site."""
    of_theme = [file for file in files if file.src_dir != config.docs_dir]
    paths = {path.relative_to(ROOT) for pattern in SOURCES for path in ROOT.glob(pattern)}
    ours = [
        File(path.as_posix(), str(ROOT), config.site_dir, config.use_directory_urls)
        for path in sorted(paths)
        if not any(part == "build" or part.startswith(".") for part in path.parts)
    ]
    return Files([*of_theme, *ours])


def on_post_build(config: Any) -> None:
    """Warn of each public name, setting, command and variable that the reference lacks."""
    for name in (*_missing_names(config.plugins["mkdocstrings"]), *_missing_text()):
        log.warning("docs/reference/ has no entry for %s", name)


def _missing_names(mkdocstrings: Any) -> Iterator[str]:
    """The names in `spvbuild.__all__` that no page shows with a docstring."""
    handler = mkdocstrings.get_handler("python")
    for name in (f"spvbuild.{name}" for name in spvbuild.__all__):
        if name not in mkdocstrings.handlers.inventory:
            yield name
        elif not handler.collect(name, handler.get_options({})).docstring:
            yield f"{name}, which has no docstring"


def _missing_text() -> Iterator[str]:
    """The settings, commands, options and variables that their pages do not name."""
    keys = (field.name.replace("_", "-") for field in dataclasses.fields(settings.Settings))
    expected = {
        "settings.md": (f"## `{key}`" for key in keys),
        "commands.md": _commands(cli._parser()),
        "variables.md": (f"| `{name}` |" for name in _variables()),
    }
    for page, entries in expected.items():
        text = (ROOT / "docs/reference" / page).read_text("utf-8")
        yield from (entry.strip("#| ") for entry in entries if entry not in text)


def _commands(parser: argparse.ArgumentParser) -> Iterator[str]:
    """The heading of each command under `parser`, and every option."""
    for action in parser._actions:
        yield from (option for option in action.option_strings if option.startswith("--"))
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield f"## `{command.prog}`"
                yield from _commands(command)


def _variables() -> list[str]:
    """The environment variables that the source names."""
    sources = (path for folder in ("spvbuild", "plugins") for path in (ROOT / folder).rglob("*.py"))
    pattern = re.compile(r'"(SPVBUILD_[A-Z_]+)"')
    return sorted({name for path in sources for name in pattern.findall(path.read_text("utf-8"))})
