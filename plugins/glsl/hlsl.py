"""What is particular to HLSL: its entry points, and what glslang takes otherwise than DXC."""

from __future__ import annotations

import re
from collections.abc import Sequence

from spvbuild.analysis.memory import binding_of, resource_type
from spvbuild.frontend.registers import separate_bindings
from spvbuild.frontend.text import all_code
from spvbuild.ir import Editor, Module
from spvbuild.plugin import BuildError, Job, Scan, Source
from spvbuild_plugins.glsl import sources
from spvbuild_plugins.glsl.linking import link

_FUNCTION = re.compile(r"((?:\[[^\]]*\]\]?\s*){0,16})\b\w+(?:<[\w, ]+>)?\s+(\w+)\s*\(")
_SHADER = re.compile(r'\[\s*shader\s*\(\s*"(\w+)"')
_STAGES = {
    "compute": "comp",
    "vertex": "vert",
    "pixel": "frag",
    "geometry": "geom",
    "hull": "tesc",
    "domain": "tese",
}
_PLAIN_PUSH_CONSTANT = re.compile(r"(\[\[\s*vk::push_constant\s*\]\]\s*)(\w+)(?=\s+\w+\s*;)")
_DECLARED_PUSH_CONSTANT = re.compile(
    r"(\[\[\s*vk::push_constant\s*\]\])(\s*struct\b)( *\w*)(\s*\{[^{}]*\})(?=\s*\w+\s*;)"
)


def is_hlsl(source: Source) -> bool:
    return source.path.suffix.lower() == ".hlsl"


def scan(source: Source) -> Scan:
    includes = tuple(sources.files_of(source))[1:]
    return Scan(bool(entry_points(source)), includes, may_be_included=True)


def entry_points(source: Source) -> dict[str, str]:
    """The stage of each function that has `numthreads` or `shader`; or else of `main`."""
    code, found = all_code(sources.files_of(source)), {}
    functions = _FUNCTION.findall(code)
    for attributes, name in functions:
        if (stated := _SHADER.search(attributes)) and stated[1] in _STAGES:
            found[name] = _STAGES[stated[1]]
        elif re.search(r"\bnumthreads\b", attributes, re.IGNORECASE):
            found[name] = "comp"
    if found or not any(name == "main" for _, name in functions):
        return found
    guess = "frag" if re.search(r"\bSV_(Target|Depth)", code, re.IGNORECASE) else "vert"
    is_graphics = re.search(r"\bSV_(Target|Depth|Position)", code, re.IGNORECASE)
    return {"main": sources.stage_in_name(source) or (guess if is_graphics else "comp")}


def for_glslang(text: str) -> str:
    """DXC takes a plain struct as push constants. glslang would make it a uniform."""
    text = _DECLARED_PUSH_CONSTANT.sub(_declared_apart, text)
    return _PLAIN_PUSH_CONSTANT.sub(r"\1ConstantBuffer<\2>", text)


def _declared_apart(found: re.Match[str]) -> str:
    attribute, keyword, name, members = found.groups()
    name = name.strip() or "PushConstants_"
    return f"{keyword} {name}{members}; {attribute} {name} "


def lacks_only_its_entry_point(report: str) -> bool:
    """As when the preprocessor has taken it out."""
    return "Entry point not found" in report and not re.search(r"(?i)\berror:", report)


def finish(modules: Sequence[Module], job: Job) -> Module:
    """One module from those of each entry point."""
    # Some versions of glslang make an empty shader of a missing entry point.
    real = [m for m in modules if any(i.line for f in m.functions for i in f.instructions())]
    if not real:
        raise BuildError(f"{job.source.name} has no entry point with these defines")
    edit = Editor(real[0])
    for other in real[1:]:
        link(edit, other)
    for variable in edit.module.variables():
        if binding_of(variable) and resource_type(variable).name == "$Global":
            edit.set_name(resource_type(variable), "globals")
    separate_bindings(edit, all_code(sources.files_of(job.source)))
    return edit.module
