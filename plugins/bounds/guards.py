"""Guards the accesses that are not proved: reads are clamped, and the rest run only in bounds."""

from __future__ import annotations

from collections.abc import Callable

from spvbuild.analysis.features import lacking_capability
from spvbuild.analysis.launch.inputs import length_value
from spvbuild.analysis.memory import chains_of
from spvbuild.ir import Editor, Instruction, Op
from spvbuild.ir.intrinsics import intrinsic_of
from spvbuild.ir.types import (
    lanes_of,
    scalar_of,
    steps_of,
)
from spvbuild_plugins.bounds.accesses import Check
from spvbuild_plugins.bounds.texels import HANDLES


def guard(
    access: Instruction,
    checks: list[Check],
    edit: Editor,
    noted: Callable[[Check, Instruction], None] | None,
) -> None:
    """`noted` gets each check and whether it passed. Without it, a bad read must give zero."""
    ok = None
    for check in checks:
        passes = edit.insert(access, Op.ULessThan, edit.bool_type(), check.index, check.length)
        if noted:
            noted(check, passes)
        ok = edit.insert(access, Op.LogicalAnd, passes.type, ok, passes) if ok else passes
    assert ok is not None
    if intrinsic_of(access):  # It touches nothing.
        return
    # The loader binds at least one element of each array whose length it passes.
    may_clamp = noted and access.op == Op.Load and all(map(_has_a_first_element, checks))
    if may_clamp or access.op == Op.ArrayLength or access.type.op in HANDLES:
        _clamp(access, {check.operand for check in checks}, ok, edit)
    else:
        _predicate(access, ok, edit)


def _has_a_first_element(check: Check) -> bool:
    length = check.unconverted_length
    return length.op != Op.ArrayLength or length_value(*length.operands) is not None


def _clamp(
    access: Instruction, suspects: set[Instruction | None], ok: Instruction, edit: Editor
) -> None:
    chains = chains_of(access.operands[0])
    pointer = chains[-1].operands[0]
    for chain in reversed(chains):
        indices = chain.operands[1:]
        for position, (type, index) in enumerate(steps_of(chain)):
            if type.op != Op.TypeStruct and index in suspects:
                zero = edit.constant(index.type, 0)
                indices[position] = edit.insert(access, Op.Select, index.type, ok, index, zero)
        copy = edit.copy(chain, before=access)
        edit.set_operands(copy, [pointer, *indices])
        pointer = copy
    edit.set_operands(access, [pointer, *access.operands[1:]])


def _predicate(access: Instruction, ok: Instruction, edit: Editor) -> None:
    users, result = list(access.users), access
    narrowing = _narrowing(access.type, edit)
    if narrowing:
        op, wide = narrowing
        result = edit.insert(access.next, op, wide, access)
    end = edit.insert_branch(access, ok, last=result)
    inside, after = end.block, end.operands[0]
    head = inside.predecessors()[0]
    if not users:
        return
    is_insert = access.op == Op.VectorInsertDynamic
    nothing = edit.zero if edit.has_zero(result.type) else edit.undefined
    otherwise = access.operands[0] if is_insert else nothing(result.type)
    joined = edit.insert(after.next, Op.Phi, result.type, result, inside, otherwise, head)
    if narrowing:
        joined = edit.insert(joined.next, narrowing[0], access.type, joined)
    for user in users:
        edit.substitute(user, access, joined)


def _narrowing(type: Instruction, edit: Editor) -> tuple[int, Instruction] | None:
    """A type that may only be loaded and stored must cross a phi as a wider one: (how, which)."""
    if not lacking_capability(type, edit.module):
        return None
    scalar = scalar_of(type)
    is_float = scalar.op == Op.TypeFloat
    op = Op.FConvert if is_float else Op.SConvert if scalar.operands[1] else Op.UConvert
    wide = edit.declare(scalar.op, None, 32, *scalar.operands[1:])
    return op, edit.vector_type(wide, lanes_of(type))
