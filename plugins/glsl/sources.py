"""What a GLSL file includes, whether it is a shader, and for which stage."""

from __future__ import annotations

import os
import re
from functools import lru_cache
from pathlib import Path

from spvbuild.plugin import BuildError, Scan, Source

_GRAPHICS = ("vert", "frag", "geom", "tesc", "tese", "mesh", "task")
STAGES = ("comp", *_GRAPHICS, "rgen", "rint", "rahit", "rchit", "rmiss", "rcall")

INCLUDE = re.compile(r'^([ \t]*#[ \t]*include[ \t]*)(?:"([^"\n]+)"|<([^>\n]+)>)', re.MULTILINE)
VERSION = re.compile(r"^[ \t]*#[ \t]*version[ \t]+\d+([ \t]+\w+)?", re.MULTILINE)
_COMMENT_OR_STRING = re.compile(r'"[^"\n]*"|//(?:\\\n|.)*|/\*[\s\S]*?(?:\*/|\Z)')
_MAIN = re.compile(r"\bvoid\s+main\s*\(")
_PRAGMA = re.compile(r"#[ \t]*pragma[ \t]+shader_stage[ \t]*\([ \t]*(\w+)")
_PRAGMA_STAGES = {"tesscontrol": "tesc", "tesseval": "tese"}
_STAGE_SIGNS = {
    "comp": re.compile(r"\blocal_size_[xyz]|\bgl_(GlobalInvocationID|WorkGroupID|LocalInvoc)"),
    "vert": re.compile(r"\bgl_(VertexIndex|InstanceIndex|Position)\b"),
    "frag": re.compile(r"\bgl_Frag|\bdiscard\b"),
}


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


def resolve(include: re.Match[str], includer: Path, source: Source) -> Path | None:
    _, quoted, bracketed = include.groups()
    folders = [includer.parent, *source.include_dirs] if quoted else source.include_dirs
    name = (quoted or bracketed).replace("\\", "/")
    candidates = (Path(os.path.normpath(folder / name)) for folder in folders)
    return next((path for path in candidates if path.is_file()), None)


def closure(source: Source) -> dict[Path, str]:
    """The text of the source and of all that it may include, whatever is defined."""
    found: dict[Path, str] = {}
    pending = [source.path]
    while pending:
        if (path := pending.pop()) not in found:
            found[path] = text_of(path, source)
            includes = (
                resolve(include, path, source) for include in INCLUDE.finditer(code_of(found[path]))
            )
            pending += filter(None, includes)
    return found


def scan(source: Source) -> Scan:
    files = {path: code_of(text) for path, text in closure(source).items()}
    has_main = any(map(_MAIN.search, files.values()))
    return Scan(
        is_kernel=has_main or source.path.suffix.lower() != ".glsl",
        includes=tuple(files)[1:],
        may_be_included=not (has_main and VERSION.search(files[source.path])),
    )


def stage_of(source: Source, code: str) -> str:
    """From the file's name, else from a pragma, else from what only one stage can say."""
    for suffix in reversed(source.path.name.lower().split(".")[1:]):
        if suffix in STAGES:
            return suffix
    if pragma := _PRAGMA.search(code):
        stage = _PRAGMA_STAGES.get(pragma[1], pragma[1][:4])
        if stage in STAGES:
            return stage
    return next((stage for stage, sign in _STAGE_SIGNS.items() if sign.search(code)), "comp")
