"""What is particular to HLSL: its entry points, and bindings that glslang would get wrong."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import count

from spvbuild.analysis.memory import binding_of, resource_type
from spvbuild.analysis.reflection import parameter_name
from spvbuild.ir import Decoration, Editor, Instruction, Module
from spvbuild.plugin import BuildError, Job, Scan, Source
from spvbuild_plugins.glsl import sources
from spvbuild_plugins.glsl.linking import link

_FUNCTION = re.compile(r"((?:\[[^\]]*\]\]?\s*)*)\b\w+(?:<[\w, ]+>)?\s+(\w+)\s*\(")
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
_RESOURCE = re.compile(r"(?:[Bb]uffer|Texture\w*|Sampler\w*)\s*(?:<[^;{]*?>)?\s*\b(\w+)\s*[\[:;{]")
_PINNED = re.compile(r"\[\[\s*vk::binding\s*\([^;{]*?\b(\w+)\s*(?:\[[^\]]*\]\s*)?(?:[;{]|:[^:])")


def is_hlsl(source: Source) -> bool:
    return source.path.suffix.lower() == ".hlsl"


def scan(source: Source) -> Scan:
    includes = tuple(sources.closure(source))[1:]
    return Scan(bool(entry_points(source)), includes, may_be_included=True)


def entry_points(source: Source) -> dict[str, str]:
    """The stage of each function that has `numthreads` or `shader`; or else of `main`."""
    code, found = sources.all_code(source), {}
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
    return _PLAIN_PUSH_CONSTANT.sub(r"\1ConstantBuffer<\2>", text)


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
    _separate_bindings(edit, sources.all_code(job.source))
    return edit.module


def _separate_bindings(edit: Editor, code: str) -> None:
    """`t0`, `u0` and `b0` are three places in Direct3D, and would be one in Vulkan."""
    resources: dict[str, list[Instruction]] = {}
    owners: dict[tuple[int, int], set[str]] = {}
    for variable in edit.module.variables():
        if place := binding_of(variable):
            name = variable.name or resource_type(variable).name or parameter_name(variable)
            resources.setdefault(name, []).append(variable)
            owners.setdefault(place, set()).add(name)
    pinned = set(_PINNED.findall(code))
    if all(len(names) == 1 or names <= pinned for names in owners.values()):
        return
    taken = {place for place, names in owners.items() if names & pinned}
    free = (number for number in count() if (0, number) not in taken)
    for name in dict.fromkeys([*_RESOURCE.findall(code), *resources]):
        if name in resources and name not in pinned:
            number = next(free)
            for variable in resources[name]:
                edit.decorate(variable, Decoration.DescriptorSet, 0)
                edit.decorate(variable, Decoration.Binding, number)
