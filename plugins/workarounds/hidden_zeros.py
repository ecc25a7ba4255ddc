"""Mesa 22.3 drops a sum's constant zero, and gives 0 for a product with one, even in exact code.

Then -0 + 0 is -0, and NaN or infinity times 0 is 0. The driver also finds such zeros by unrolling
loops, so each float that could become one is hidden behind a choice that it cannot make.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from spvbuild.analysis.effects import is_pure
from spvbuild.analysis.memory import root_of
from spvbuild.ir import OUTSIDE, Editor, Function, Glsl, Instruction, Op, StorageClass
from spvbuild.ir.model import incoming
from spvbuild.ir.operations import glsl, operation_of
from spvbuild.ir.types import bits_of, lanes_of, scalar_of, storage_of, width_of
from spvbuild.unit import Unit
from spvbuild_plugins.workarounds.built_ins import opaque_zero

_ARITHMETIC = {Op.FAdd, Op.FSub, Op.FMul, Op.FDiv, Op.FunctionCall, glsl(Glsl.Fma)}
_IN_REGISTERS = (StorageClass.Function, StorageClass.Private)


def run(unit: Unit) -> None:
    for function in unit.module.bodies():
        hider = Hider(function, unit.edit)
        for user, at, before in list(_uses_to_hide(function)):
            operands = list(user.operands)
            operands[at] = hider.hidden(operands[at], before)
            unit.edit.set_operands(user, operands)


def _uses_to_hide(function: Function) -> Iterator[tuple[Instruction, int, Instruction]]:
    """Each as its user, the operand's position, and where the hidden value is needed.

    A variable is hidden where it starts, so that no iteration pays for it.
    """
    known = _known_to_the_driver(function)
    for user in function.instructions():
        is_start = _is_carried(user) or (user.op == Op.Store and _is_local(user.operands[0]))
        if is_start or operation_of(user)[0] in _ARITHMETIC:
            for at, value in enumerate(user.operands):
                is_known = _is_float(value) and (value in known or _is_constant(value))
                if is_known and (is_start or may_be_zero(value)):
                    yield user, at, user.operands[at + 1].end if user.op == Op.Phi else user


def _known_to_the_driver(function: Function) -> set[Instruction]:
    """The values that may be constants, once loops are unrolled."""
    known: set[Instruction] = set()
    pending = list(function.instructions())

    def is_known(value: Instruction) -> bool:
        return value in known or _is_constant(value)

    while pending:
        if (value := pending.pop()) in known or _is_carried(value):
            continue
        if value.op == Op.Phi:
            folds = any(is_known(way) for way, _ in incoming(value))
        elif value.op == Op.Select:
            folds = is_known(value.operands[0]) and any(map(is_known, value.operands[1:]))
        elif value.op == Op.Load:
            variable = root_of(value.operands[0])
            folds = _is_local(variable) and (not _is_float(value) or len(variable.operands) > 1)
        else:
            is_computed = is_pure(value) or value.op == Op.FunctionCall
            folds = is_computed and all(map(is_known, value.references()))
        if folds:
            known.add(value)
            pending += value.users
    return known


def _is_float(value: Any) -> bool:
    is_value = isinstance(value, Instruction) and value.op != Op.Function
    return is_value and scalar_of(value.type).op == Op.TypeFloat


def _is_carried(value: Instruction) -> bool:
    return value.op == Op.Phi and value.block.is_loop_header and _is_float(value)


def _is_local(pointer: Instruction) -> bool:
    return storage_of(pointer) in _IN_REGISTERS


def _is_constant(value: Instruction) -> bool:
    return value.block is OUTSIDE and value.op not in (Op.Variable, Op.FunctionParameter)


def may_be_zero(value: Instruction) -> bool:
    """In any lane. Only a literal is known not to be."""
    if value.op == Op.ConstantComposite:
        return any(map(may_be_zero, value.operands))
    return not (bits_of(value) or 0) % (1 << width_of(value.type) - 1)


class Hider:
    """Passes one function's floats through a choice that the driver cannot make."""

    def __init__(self, function: Function, edit: Editor) -> None:
        self._start, self._edit = function.start, edit
        self._choices: dict[Instruction, tuple[Instruction, Instruction]] = {}

    def hidden(self, value: Instruction, before: Instruction) -> Instruction:
        always, other = self._choice(value.type)
        return self._edit.insert(before, Op.Select, value.type, always, value, other)

    def _choice(self, type: Instruction) -> tuple[Instruction, Instruction]:
        """A condition that is always true, and a float of that type; the driver knows neither."""
        if type not in self._choices:
            edit, start = self._edit, self._start
            if type.op == Op.TypeVector:
                parts = self._choice(scalar_of(type))
                always, other = (
                    edit.insert(
                        start,
                        Op.CompositeConstruct,
                        edit.vector_type(part.type, lanes_of(type)),
                        *[part] * lanes_of(type),
                    )
                    for part in parts
                )
            else:
                zero = opaque_zero(start, edit)
                always = edit.insert(start, Op.IEqual, edit.bool_type(), zero, edit.zero(zero.type))
                other = edit.insert(start, Op.ConvertUToF, type, zero)
            self._choices[type] = always, other
        return self._choices[type]
