"""Whether a GLSL file is a shader, and for which stage."""

from __future__ import annotations

import re

from spvbuild.frontend.includes import read_with_includes
from spvbuild.frontend.text import blank_comments
from spvbuild.plugin import Scan, Source
from spvbuild_plugins.glsl import STAGES

VERSION = re.compile(r"^[ \t]*#[ \t]*version[ \t]+\d+([ \t]+\w+)?", re.MULTILINE)
_MAIN = re.compile(r"\bvoid\s+main\s*\(")
_PRAGMA = re.compile(r"#[ \t]*pragma[ \t]+shader_stage[ \t]*\([ \t]*(\w+)")
_PRAGMA_STAGES = {"tesscontrol": "tesc", "tesseval": "tese"}
_STAGE_PATTERNS = {
    "comp": re.compile(r"\blocal_size_[xyz]|\bgl_(GlobalInvocationID|WorkGroupID|LocalInvoc)"),
    "vert": re.compile(r"\bgl_(VertexIndex|InstanceIndex|Position)\b"),
    "frag": re.compile(r"\bgl_Frag|\bdiscard\b"),
}


def scan(source: Source) -> Scan:
    """Find a GLSL file's includes, and whether it is a shader or a header."""
    files = {path: blank_comments(text) for path, text in read_with_includes(source).items()}
    has_main = any(map(_MAIN.search, files.values()))
    return Scan(
        is_kernel=has_main or source.path.suffix.lower() != ".glsl",
        includes=tuple(files)[1:],
        may_be_included=not (has_main and VERSION.search(files[source.path])),
    )


def stage_of(source: Source, code: str) -> str:
    """A shader's stage: from its file's name, else from a pragma, else from its built-ins."""
    suffixes = reversed(source.path.name.lower().split(".")[1:])
    if stage := next((suffix for suffix in suffixes if suffix in STAGES), None):
        return stage
    if pragma := _PRAGMA.search(code):
        stage = _PRAGMA_STAGES.get(pragma[1], pragma[1][:4])
        if stage in STAGES:
            return stage
    return next((stage for stage, sign in _STAGE_PATTERNS.items() if sign.search(code)), "comp")
