"""Gives Vulkan bindings to resources that were declared with Direct3D's registers."""

from __future__ import annotations

import re
from itertools import count

from spvbuild.analysis.memory import binding_of, resource_type
from spvbuild.ir import Decoration, Editor, Instruction

# A declaration's length is bounded, so that searching takes linear time.
_RESOURCE = re.compile(
    r"(?:[Bb]uffer|Texture\w*|Sampler\w*) ?(?:<[^;{]{0,256}?> ?)?\b(\w+) ?[\[:;{]"
)
_PINNED = re.compile(r"\[\[ ?vk::binding ?\([^;{]{0,512}?\b(\w+) ?(?:\[[^\]]*\] ?)?(?:[;{]|:[^:])")


def separate_bindings(edit: Editor, code: str) -> None:
    """`t0`, `u0` and `b0` are three places in Direct3D, and would be one in Vulkan.

    Where any clash, all without `vk::binding` are numbered in the order in which `code` has them.
    """
    resources: dict[str, list[Instruction]] = {}
    owners: dict[tuple[int, int], set[str]] = {}
    for variable in edit.module.variables():
        if place := binding_of(variable):
            name = variable.name or resource_type(variable).name or ""
            resources.setdefault(name, []).append(variable)
            owners.setdefault(place, set()).add(name)
    code = " ".join(code.split())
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
