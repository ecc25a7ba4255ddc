"""Combines values by an associative operator: in registers, across a subgroup, and in memory."""

from __future__ import annotations

from spvbuild.ir import Capability, Instruction, Op
from spvbuild.ir.names import Scope
from spvbuild.ir.types import lanes_of, pointee_of
from spvbuild_plugins.tiling.emit.code import Code, Index
from spvbuild_plugins.tiling.emit.module import ScheduledModule
from spvbuild_plugins.tiling.emit.sizes import Size
from spvbuild_plugins.tiling.form.operators import Operator


def identity(code: Code, operator: Operator, type: Instruction) -> Instruction:
    return code.edit.constant(type, operator.identity_bits(type))


def combine(code: Code, operator: Operator, a: Instruction, b: Instruction) -> Instruction:
    found = code.add(operator.operation, a.type, a, b)
    for each in (b, a) if operator.keeps_nan else ():
        tests = code.edit.vector_type(code.boolean, lanes_of(a.type))
        found = code.select(code.add(Op.FUnordNotEqual, tests, each, each), each, found)
    return found


def from_lane(code: ScheduledModule, value: Instruction, lane: Index) -> Instruction:
    """What another invocation of the subgroup has."""
    code.edit.set_capability(Capability.GroupNonUniformShuffle)
    return code.add(Op.GroupNonUniformShuffle, value.type, code.index(Scope.Subgroup), value, lane)


def combine_lanes(
    code: ScheduledModule, operator: Operator, value: Instruction, steps: Size
) -> Instruction:
    """The result over a subgroup of `2 ** steps`, in every lane. It is a tree, for accuracy."""
    code.edit.set_capability(Capability.GroupNonUniformShuffle)
    total, scope = code.local(value.type), code.index(Scope.Subgroup)
    code.store(value, total)
    with code.unrolled(steps) as step:
        apart, mine = code.add(Op.ShiftLeftLogical, code.u32, code.index(1), step), code.load(total)
        theirs = code.add(Op.GroupNonUniformShuffleXor, value.type, scope, mine, apart)
        code.store(combine(code, operator, mine, theirs), total)
    # Zeros of both signs, or NaNs, may have left the lanes with different bits.
    is_exact = operator.kind != "f" or operator.identity in ("zero", "one")
    return code.load(total) if is_exact else from_lane(code, code.load(total), code.index(0))


def update_by_swapping(
    code: ScheduledModule,
    operator: Operator,
    pointer: Instruction,
    scope: Instruction,
    term: Instruction,
) -> None:
    """An atomic update that the device has no instruction for."""
    type, relaxed = pointee_of(pointer), code.index(0)
    seen = code.local(type)
    code.store(code.add(Op.AtomicLoad, type, pointer, scope, relaxed), seen)
    with code.forever() as leave_if:
        expected = code.load(seen)
        new = code.as_type(combine(code, operator, code.as_type(expected, term.type), term), type)
        found = code.add(
            Op.AtomicCompareExchange, type, pointer, scope, relaxed, relaxed, new, expected
        )
        code.store(found, seen)
        leave_if(code.add(Op.IEqual, code.boolean, found, expected))
