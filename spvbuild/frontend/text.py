"""Reads a source and all that it includes, without compiling it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from pathlib import Path

from spvbuild.frontend import probes
from spvbuild.plugin import BuildError, Source

_COMMENT_OR_STRING = re.compile(r'"[^"\n]*"|//(?:\\\n|.)*|/\*[\s\S]*?(?:\*/|\Z)')


def read_source(path: Path, source: Source) -> str:
    """Read one of a source's files as UTF-8, without a byte-order mark."""
    if source.text is not None and path == source.path:
        return source.text
    probes.note("content", path)
    text = path.read_text("utf-8-sig", "surrogateescape")
    if "\0" in text:
        raise BuildError(f"{source.name_of(path)} is not UTF-8 text; save it as UTF-8")
    return text


def is_file(path: Path) -> bool:
    """Whether a place that an include may mean has a file. The cache notes the answer."""
    probes.note("is file", path)
    return path.is_file()


@lru_cache(maxsize=256)
def blank_comments(text: str) -> str:
    """Replace the comments by spaces, so that a search finds only code, at its true position."""

    def blank(found: re.Match[str]) -> str:
        return found[0] if found[0][0] == '"' else re.sub(".", " ", found[0])

    return _COMMENT_OR_STRING.sub(blank, text)


def read_transitively(
    source: Source, dependencies: Callable[[str, Path, Source], Iterable[Path]]
) -> dict[Path, str]:
    """Read the source, and then every file that it may depend on, whatever is defined.

    `dependencies` gives the files that one file's code names.
    """
    found: dict[Path, str] = {}
    pending = [source.path]
    while pending:
        if (path := pending.pop()) not in found:
            found[path] = read_source(path, source)
            pending += dependencies(blank_comments(found[path]), path, source)
    return found


def joined_code(files: Mapping[Path, str]) -> str:
    """The files' code without comments, with the headers first as a source usually has them."""
    return "\n".join(blank_comments(text) for text in reversed(list(files.values())))
