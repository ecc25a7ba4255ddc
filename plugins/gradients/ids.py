"""Gives a shader's reads of its ids the form that a Python kernel's have, which the proofs know."""

from __future__ import annotations

from spvbuild import transform
from spvbuild.analysis.memory import built_ins, path_of
from spvbuild.ir import BuiltIn, Function, Instruction, Op
from spvbuild.ir.types import bits_of, lanes_of, pointee_of, scalar_of, width_of
from spvbuild.plugin import Unit
from spvbuild_plugins.gradients.terms import Builder

_IDS = (BuiltIn.GlobalInvocationId, BuiltIn.LocalInvocationId, BuiltIn.WorkgroupId)


def split_ids(function: Function, unit: Unit) -> None:
    """Loads each id once, and takes it apart before anything else is done with it."""
    code, edit = Builder(unit, function.start), unit.edit
    parts: dict[Instruction, list[Instruction]] = {}
    instructions = function.instructions()
    for variable in built_ins(unit.module, *_IDS):
        whole = code.load(variable)
        parts[variable] = [whole[(axis,)].ir for axis in range(lanes_of(pointee_of(variable)))]
    for found in instructions:
        if components := _components(Builder(unit, found), found, parts):
            made = (
                edit.insert(found, Op.CompositeConstruct, found.type, *components)
                if components[1:]
                else components[0]
            )
            parts[made] = components
            edit.replace(found, made)
    transform.remove_dead_code(function, edit)


def _components(
    code: Builder, found: Instruction, parts: dict[Instruction, list[Instruction]]
) -> list[Instruction]:
    """The scalars of a value that is only a load, a cast or a swizzle of an id."""
    if found.op == Op.Load:
        variable, path = path_of(found.operands[0])
        whole, axis = parts.get(variable, []), bits_of(path[0]) if path else None
        return whole if not path else [] if axis is None else whole[axis : axis + 1]
    if not found.operands or not (whole := parts.get(found.operands[0], []))[1:]:
        return []
    if found.op == Op.CompositeExtract:
        return [whole[found.operands[1]]]
    if found.op == Op.Bitcast and width_of(found.type) == width_of(whole[0].type):
        return [code.new(Op.Bitcast, scalar_of(found.type), each) for each in whole]
    if found.op == Op.VectorShuffle and max(found.operands[2:]) < len(whole):
        return [whole[at] for at in found.operands[2:]]
    return []
