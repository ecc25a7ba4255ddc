"""Gives Vulkan bindings to resources that were declared with Direct3D's registers."""

from __future__ import annotations

import re
from itertools import count

from spvbuild.analysis.memory import binding_of, by_binding, resource_type
from spvbuild.ir import Decoration, Editor, Instruction

# A declaration's length is bounded, so that searching takes linear time.
_RESOURCE = re.compile(
    r"(?:[Bb]uffer|Texture\w*|Sampler\w*) ?(?:<[^;{]{0,256}?> ?)?\b(\w+) ?[\[:;{]"
)
_PINNED = re.compile(r"\[\[ ?vk::binding ?\([^;{]{0,512}?\b(\w+) ?(?:\[[^\]]*\] ?)?(?:[;{]|:[^:])")


def pinned_names(code: str) -> set[str]:
    """The names of the resources that have a `vk::binding`."""
    return set(_PINNED.findall(" ".join(code.split())))


def separate_bindings(edit: Editor, code: str) -> None:
    """Renumber the resources if any share a binding, as registers `t0`, `u0` and `b0` would."""
    pinned = pinned_names(code)
    sharing = (set(map(_name, each)) for each in by_binding(edit.module.variables()).values())
    if any(len(names) > 1 and not names <= pinned for names in sharing):
        number_in_order(edit, code)


def number_in_order(edit: Editor, code: str) -> None:
    """Number the resources that have no `vk::binding`, in the order in which `code` has them."""
    pinned = pinned_names(code)
    resources: dict[str, list[Instruction]] = {}
    for variable in filter(binding_of, edit.module.variables()):
        resources.setdefault(_name(variable), []).append(variable)
    taken = {binding_of(variable) for name in pinned for variable in resources.get(name, ())}
    free = (number for number in count() if (0, number) not in taken)
    for name in dict.fromkeys([*_RESOURCE.findall(" ".join(code.split())), *resources]):
        if name in resources and name not in pinned:
            number = next(free)
            for variable in resources[name]:
                edit.decorate(variable, Decoration.DescriptorSet, 0)
                edit.decorate(variable, Decoration.Binding, number)


def _name(variable: Instruction) -> str:
    return variable.name or resource_type(variable).name or ""
