"""Reads a source and all that it includes, without compiling it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from pathlib import Path

from spvbuild.plugin import BuildError, Source

_COMMENT_OR_STRING = re.compile(r'"[^"\n]*"|//(?:\\\n|.)*|/\*[\s\S]*?(?:\*/|\Z)')


def text_of(path: Path, source: Source) -> str:
    text = path.read_text("utf-8-sig", "surrogateescape")
    if "\0" in text:
        raise BuildError(f"{source.name_of(path)} is not UTF-8 text; save it as UTF-8")
    return text


@lru_cache(maxsize=256)
def code_of(text: str) -> str:
    """For searching: spaces in place of the comments, so that every position stays."""

    def blank(found: re.Match[str]) -> str:
        return found[0] if found[0][0] == '"' else re.sub(".", " ", found[0])

    return _COMMENT_OR_STRING.sub(blank, text)


def closure(
    source: Source, needs: Callable[[str, Path, Source], Iterable[Path]]
) -> dict[Path, str]:
    """The text of the source, then of all that it may read, whatever is defined.

    `needs` gives the files that one file's code names.
    """
    found: dict[Path, str] = {}
    pending = [source.path]
    while pending:
        if (path := pending.pop()) not in found:
            found[path] = text_of(path, source)
            pending += needs(code_of(found[path]), path, source)
    return found


def all_code(files: Mapping[Path, str]) -> str:
    """Of a `closure`, with the headers first, as a source usually has them."""
    return "\n".join(code_of(text) for text in reversed(list(files.values())))
