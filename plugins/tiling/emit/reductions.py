"""Emits reductions by an associative operator: in registers, across a subgroup, and in memory."""

from __future__ import annotations

from spvbuild.ir import Capability, Instruction, Op
from spvbuild.ir.names import Scope
from spvbuild.ir.types import lanes_of, pointee_of
from spvbuild_plugins.tiling.emit.builder import Builder, Index
from spvbuild_plugins.tiling.emit.sizes import Size
from spvbuild_plugins.tiling.form.operators import Operator


def identity(code: Builder, operator: Operator, type: Instruction) -> Instruction:
    """The operator's identity, as a constant of that type."""
    return code.edit.constant(type, operator.identity_bits(type))


def combine(code: Builder, operator: Operator, a: Instruction, b: Instruction) -> Instruction:
    """Emits one application of the operator."""
    found = code.add(operator.operation, a.type, a, b)
    for each in (b, a) if operator.keeps_nan else ():
        tests = code.edit.vector_type(code.boolean, lanes_of(a.type))
        found = code.select(code.add(Op.FUnordNotEqual, tests, each, each), each, found)
    return found


def shuffle(code: Builder, value: Instruction, lane: Index) -> Instruction:
    """Emits a read of the value from another lane of the subgroup."""
    code.edit.set_capability(Capability.GroupNonUniformShuffle)
    return code.add(Op.GroupNonUniformShuffle, value.type, code.index(Scope.Subgroup), value, lane)


def subgroup_reduce(
    code: Builder, operator: Operator, value: Instruction, steps: Size
) -> Instruction:
    """Emits a reduction over `2 ** steps` lanes, in every lane. It is a tree, for accuracy."""
    code.edit.set_capability(Capability.GroupNonUniformShuffle)
    total, scope = code.local(value.type), code.index(Scope.Subgroup)
    code.store(value, total)
    with code.unrolled(steps) as step:
        apart, mine = code.add(Op.ShiftLeftLogical, code.u32, code.index(1), step), code.load(total)
        theirs = code.add(Op.GroupNonUniformShuffleXor, value.type, scope, mine, apart)
        code.store(combine(code, operator, mine, theirs), total)
    # Zeros of both signs, or NaNs, may have left the lanes with different bits.
    is_exact = operator.kind != "f" or operator.identity in ("zero", "one")
    return code.load(total) if is_exact else shuffle(code, code.load(total), code.index(0))


def cas_loop(
    code: Builder, operator: Operator, pointer: Instruction, scope: Instruction, term: Instruction
) -> None:
    """Emits a compare-and-swap loop, for an atomic update that the device lacks."""
    type, relaxed = pointee_of(pointer), code.index(0)
    seen = code.local(type)
    code.store(code.add(Op.AtomicLoad, type, pointer, scope, relaxed), seen)
    with code.endless_loop() as break_if:
        expected = code.load(seen)
        new = code.as_type(combine(code, operator, code.as_type(expected, term.type), term), type)
        operands = (pointer, scope, relaxed, relaxed, new, expected)
        found = code.add(Op.AtomicCompareExchange, type, *operands)
        code.store(found, seen)
        break_if(code.add(Op.IEqual, code.boolean, found, expected))
