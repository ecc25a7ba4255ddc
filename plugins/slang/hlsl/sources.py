"""Finds the entry points of an HLSL file."""

from __future__ import annotations

import re

from spvbuild.frontend.includes import files_of
from spvbuild.frontend.text import all_code
from spvbuild.plugin import Scan, Source

_ATTRIBUTE = re.compile(r"[\[,]\s*(shader|numthreads)\s*\(", re.IGNORECASE)
_MAIN = re.compile(r"[\w>]\s+main\s*\(|>main\(")
_STAGES = {
    "comp": "compute",
    "vert": "vertex",
    "frag": "fragment",
    "geom": "geometry",
    "tesc": "hull",
    "tese": "domain",
}


def scan(source: Source) -> Scan:
    files = files_of(source)
    return Scan(has_entry_point(all_code(files)), tuple(files)[1:], may_be_included=True)


def has_entry_point(code: str) -> bool:
    return bool(_ATTRIBUTE.search(code) or _MAIN.search(code))


def entry_flags(source: Source, code: str) -> list[str]:
    """The compiler finds a function with `numthreads` or `shader`, but not a plain `main`."""
    if _ATTRIBUTE.search(code):
        return []
    for suffix in reversed(source.path.name.lower().split(".")[1:]):
        if suffix in _STAGES:
            return ["-entry", "main", "-stage", _STAGES[suffix]]
    stage = "vertex" if re.search(r"\bSV_Position", code, re.IGNORECASE) else "compute"
    stage = "fragment" if re.search(r"\bSV_(Target|Depth)", code, re.IGNORECASE) else stage
    return ["-entry", "main", "-stage", stage]
