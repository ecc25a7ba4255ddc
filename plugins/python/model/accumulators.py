"""Refuses an accumulator that starts as a literal and would become narrower than 32 bits.

After `s = 0`, NumPy makes `s += bytes[i]` a `u8` that wraps, which is seldom what was meant.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from spvbuild.ir import Glsl, Instruction, Op
from spvbuild.ir.operations import glsl, operation_of
from spvbuild.ir.types import scalar_of
from spvbuild_plugins.python.errors import CompileError
from spvbuild_plugins.python.model.values import Number, is_literal, kind_of

if TYPE_CHECKING:
    from spvbuild_plugins.python.syntax.state import Frame
    from spvbuild_plugins.python.syntax.walker import Walker

_GROWING_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.LShift, ast.Pow)
_GROWING = {Op.IAdd, Op.ISub, Op.IMul, Op.ShiftLeftLogical}
_GROWING |= {Op.FAdd, Op.FSub, Op.FMul, glsl(Glsl.Fma)}


def note_operation(w: Walker, op: type, a: Any, b: Any, result: Any) -> None:
    """Remembers the variables whose literal went into narrow arithmetic, in this statement."""
    if op not in _GROWING_OPERATORS or w.frame.is_ours or not _is_narrow(result):
        return
    node = w.frame.node
    operands = list(ast.iter_child_nodes(node))[::2]  # The operator is between the two.
    if isinstance(node, ast.BinOp | ast.AugAssign):
        for operand, value in zip(operands, (a, b), strict=True):
            if _is_untyped(value):
                _note_names(w, operand)
    else:
        w.frame.narrowed_arguments += filter(_is_untyped, (a, b))


def note_return(w: Walker, helper: Frame, arguments: Mapping[str, Any]) -> None:
    narrowed = (value for name, value in arguments.items() if name in helper.ever_narrowed)
    w.frame.narrowed_arguments += filter(_is_untyped, narrowed)


def note_call(w: Walker, arguments: Iterable[tuple[ast.expr, Any]]) -> None:
    """Remembers the variables whose literal the callee put into narrow arithmetic."""
    for node, value in arguments:
        if any(value is each for each in w.frame.narrowed_arguments):
            _note_names(w, node)


def _note_names(w: Walker, operand: ast.AST) -> None:
    names = {each.id for each in ast.walk(operand) if isinstance(each, ast.Name)}
    w.frame.narrowed |= names
    w.frame.ever_narrowed |= names


def check_assignment(w: Walker, name: str, value: Any) -> None:
    if not _is_narrow(value):
        return
    names = w.frame.made_from.setdefault(value.ir, set())
    names |= w.frame.narrowed
    if name in names:
        check(name, w.frame.variables.get(name), value, f"{name} = {{}}")


def check_loop(name: str, first: Any, phi: Any) -> None:
    """For sums that no one statement shows, such as those made in a helper."""
    if _is_untyped(first) and _is_narrow(phi):
        steps = (each for each in _sources(phi.ir) if operation_of(each)[0] in _GROWING)
        if any(phi.ir in _sources(step) for step in steps):
            check(name, first, phi, f"{name} = {{}}")


def check(what: str, first: Any, total: Any, example: str) -> None:
    """`example` is the code to write, with `{}` for the first value."""
    if not _is_untyped(first) or not _is_narrow(total):
        return
    type, first = total.type.lane, getattr(first, "first", first)
    start = first if is_literal(first) else "..."
    wide, loses = ("f32", "loses digits") if type.kind == "f" else ("i32", "wraps around")
    raise CompileError(
        f"{what} starts as a literal and would become {type}, which soon {loses};"
        f" write {example.format(f'{wide}({start})')} to work in {wide},"
        f" or {example.format(f'{type}({start})')} if {type} is meant"
    )


def _is_untyped(value: Any) -> bool:
    return kind_of(value) in (int, float)


def _is_narrow(value: Any) -> bool:
    return isinstance(value, Number) and value.type.bits < 32 and value.type.kind != "b"


def _sources(value: Instruction) -> set[Instruction]:
    """The values of its own scalar type that `value` is computed from."""
    type, pending, found = scalar_of(value.type), [value], set[Instruction]()
    while pending:
        more = {each for each in pending.pop().references() if scalar_of(each.type) is type} - found
        found |= more
        pending += more
    return found
