"""Finds the files that `#include` names, as GLSL and HLSL have it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from spvbuild.frontend.text import blank_comments, is_file, read_transitively
from spvbuild.plugin import Source

_INCLUDE = re.compile(r'^([ \t]*#[ \t]*include[ \t]*)(?:"([^"\n]+)"|<([^>\n]+)>)', re.MULTILINE)


def read_with_includes(source: Source) -> dict[Path, str]:
    """Read the source, and then every file that it may include."""
    return read_transitively(source, _included)


def redirect_includes(
    text: str, path: Path, source: Source, new_name: Callable[[Path | None, str], str]
) -> str:
    """Rewrite each `#include` to `new_name(file, written)`, where a missing file is None."""
    pieces, end = [], 0
    for include in _INCLUDE.finditer(blank_comments(text)):
        name = new_name(_resolve(include, path, source), include[2] or include[3])
        pieces += [text[end : include.end(1)], f'"{name}"']
        end = include.end()
    return "".join([*pieces, text[end:], "\n"])


def _included(code: str, path: Path, source: Source) -> Iterator[Path]:
    return filter(None, (_resolve(include, path, source) for include in _INCLUDE.finditer(code)))


def _resolve(include: re.Match[str], includer: Path, source: Source) -> Path | None:
    _, quoted, bracketed = include.groups()
    folders = [includer.parent, *source.include_dirs] if quoted else source.include_dirs
    name = (quoted or bracketed).replace("\\", "/")
    candidates = (Path(os.path.normpath(folder / name)) for folder in folders)
    return next(filter(is_file, candidates), None)
