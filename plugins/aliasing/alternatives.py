"""Unifies a module's views, with an alternative for each launch that the result would not suit."""

from __future__ import annotations

from spvbuild.analysis import memory
from spvbuild.artifact.conditions import Expression, Value, lacks_feature
from spvbuild.ir.grammar import enum_name
from spvbuild.plugin import Unit
from spvbuild_plugins.aliasing import is_compute_only
from spvbuild_plugins.aliasing.bindings import mark_aliased, unify_all
from spvbuild_plugins.aliasing.shape import Shape


def unify_bindings(unit: Unit) -> None:
    """Unify the views of each binding that has several."""
    (apart, _), (scalar, _) = unit.add_alternative(0), unit.add_alternative(0)
    del unit.alternatives[-2:]  # Whether they are needed shows only once the views are one.
    split_elements = unify_all(unit)
    if not is_compute_only(unit.module):
        return

    if split_elements:
        unify_all(scalar, keeps_vectors=False)
    added = {*unit.module.capabilities, *scalar.module.capabilities}
    if added := added.difference(apart.module.capabilities):
        for views in memory.by_binding(apart.module.variables()).values():
            mark_aliased(views, apart.edit)
        features = [f"shader{enum_name('Capability', each)}" for each in sorted(added)]
        unit.alternatives.append((("or", *map(lacks_feature, features)), apart))
    if split_elements:
        partial = (_ends_inside_vector(*each) for each in split_elements.items())
        unit.alternatives.append((("or", *partial), scalar))


def _ends_inside_vector(place: tuple[int, int], shape: Shape) -> Expression:
    """The condition that the buffer ends inside a kept vector, which is then out of bounds."""
    components = Value("length", (*place, 0, shape.scalar_bytes), f"len(binding {place[1]})")
    return ("<", ("*", ("//", components, shape.components), shape.components), components)
