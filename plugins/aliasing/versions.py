"""Unifies a module's views, with an alternative for each launch that the result would not suit."""

from __future__ import annotations

from spvbuild.analysis import memory
from spvbuild.artifact.conditions import Expression, Value
from spvbuild.ir import Decoration
from spvbuild.ir.grammar import enum_name
from spvbuild.plugin import Unit
from spvbuild_plugins.aliasing.bindings import is_launched, keep_apart, unify_all
from spvbuild_plugins.aliasing.shape import Shape


def make_versions(unit: Unit) -> None:
    bindings = memory.by_binding(unit.module.variables()).values()
    if unit.bounds == "raise" and is_launched(unit.module):  # Then only our loader can bind it.
        for view, *others in bindings:
            if not others:
                unit.edit.undecorate(view, Decoration.Aliased)
    if not any(views[1:] for views in bindings):
        return
    (apart, _), (scalar, _) = unit.add_alternative(0), unit.add_alternative(0)
    del unit.alternatives[-2:]  # Whether they are needed shows only once the views are one.
    split_elements = unify_all(unit)
    if not is_launched(unit.module):
        return

    if split_elements:
        unify_all(scalar, keeps_vectors=False)
    added = {*unit.module.capabilities, *scalar.module.capabilities}
    if added := added.difference(apart.module.capabilities):
        for views in memory.by_binding(apart.module.variables()).values():
            keep_apart(views, apart.edit)
        unit.alternatives.append((("or", *map(_lacks, sorted(added))), apart))
    if split_elements:
        ragged = (_is_ragged(*each) for each in split_elements.items())
        unit.alternatives.append((("or", *ragged), scalar))


def _lacks(capability: int) -> Expression:
    name = f"shader{enum_name('Capability', capability)}"
    return ("==", Value("feature", (name,), name), 0)


def _is_ragged(place: tuple[int, int], shape: Shape) -> Expression:
    """Whether the buffer ends inside a kept vector, which a robust driver takes for outside."""
    lanes = Value("length", (*place, 0, shape.lane_bytes), f"len(binding {place[1]})")
    return ("<", ("*", ("//", lanes, shape.lanes), shape.lanes), lanes)
