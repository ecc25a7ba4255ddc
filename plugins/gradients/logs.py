"""Logs the loads that read what a loop has stored, so that the adjoint can read them back.

A copy of the kernel runs on copies of its outputs, and appends each such value to a buffer. The
invocations' entries are interleaved, and the first word is the length that a longer log needs.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from spvbuild import transform
from spvbuild.analysis.launch.inputs import GRID
from spvbuild.artifact.gradients import LOG_TOO_LONG
from spvbuild.ir import Instruction, Op
from spvbuild.ir.intrinsics import UNCHECKED
from spvbuild.ir.operations import UMIN
from spvbuild.ir.types import width_of
from spvbuild.transform.storage_buffers import atomic_scope
from spvbuild_plugins.gradients.forwarding import replace_value
from spvbuild_plugins.gradients.parameters import Parameters
from spvbuild_plugins.gradients.terms import Builder, Term, scalars_in

_MAX_POSITION = 1 << 30


class _Log:
    """The log's buffer, and an invocation's position in it."""

    def __init__(self, parameters: Parameters, loads: Sequence[Instruction]) -> None:
        unit = parameters.unit
        self.buffer = parameters.add_buffer("adjoint_log", unit.edit.int_type(), "log", None)
        start = loads[0].block.function.start
        code = Builder(unit, start)
        width, height, depth = (
            Term(code, parameters.add_scalar(f"forward_{name}", code.u32, size))
            for name, size in zip("xyz", GRID, strict=True)
        )
        x, y, z = parameters.global_id(code)
        self._stride = (width * height * depth).ir
        self._position = code.variable_with((z * height + y) * width + x + 1)

    def advance(self, code: Builder, is_capped: bool) -> Term:
        """The position of the next entry."""
        position = code.load(self._position)
        following = position + Term(code, self._stride)
        code.store(self._position, following.apply(UMIN, _MAX_POSITION) if is_capped else following)
        return position


def write_log(parameters: Parameters, loads: Sequence[Instruction]) -> None:
    """Makes a copy of the kernel append the values of these loads."""
    unit, log = parameters.unit, _Log(parameters, loads)
    for load in loads:
        code = Builder(unit, following := load.next)
        for word in [
            w for path, _ in scalars_in(load.type) for w in _words(Term(code, load)[path])
        ]:
            code.at = following
            position = log.advance(code, is_capped=True)
            fits = position < code.term(Op.ArrayLength, code.u32, log.buffer, 0)
            code.at = unit.edit.insert_branch(following, fits.ir)
            index = code.intrinsic(UNCHECKED, code.u32, position)
            code.store(code.pointer(log.buffer, code.u32, 0, index), word)
            code.at = unit.edit.insert_branch(following, fits.ir, when=False)
            length = (position < _MAX_POSITION).where(position + 1, LOG_TOO_LONG)
            first, relaxed = code.pointer(log.buffer, code.u32, 0, 0), length.like(0)
            code.new(Op.AtomicUMax, code.u32, first, atomic_scope(unit.edit), relaxed, length)
    unit.edit.finalize()
    transform.promote_memory_to_registers(loads[0].block.function, unit.edit)


def read_log(parameters: Parameters, loads: Sequence[Instruction]) -> None:
    """Makes the kernel take the values of these loads from the log."""
    unit, log = parameters.unit, _Log(parameters, loads)
    for load in loads:
        code, users, values = Builder(unit, load.next), list(load.users), {}
        for path, type in scalars_in(load.type):
            positions = [log.advance(code, False) for _ in range(1 + (width_of(type) == 64))]
            words = [code.load(code.pointer(log.buffer, code.u32, 0, each)) for each in positions]
            values[path] = _from_words(code, words, type)
        replace_value(code, load, values, users)
    transform.promote_memory_to_registers(loads[0].block.function, unit.edit)


def _words(scalar: Term) -> Iterator[Term]:
    code, type = scalar.code, scalar.ir.type
    if width_of(type) == 64:
        pair = scalar.apply(Op.Bitcast, type=code.edit.vector_type(code.u32, 2))
        yield from (pair[(0,)], pair[(1,)])
    elif type.op == Op.TypeFloat:
        yield scalar.converted(code.edit.float_type()).apply(Op.Bitcast, type=code.u32)
    else:
        yield scalar.apply(Op.Bitcast if width_of(type) == 32 else Op.UConvert, type=code.u32)


def _from_words(code: Builder, words: list[Term], type: Instruction) -> Term:
    if words[1:]:
        pair = code.term(Op.CompositeConstruct, code.edit.vector_type(code.u32, 2), *words)
        return pair.apply(Op.Bitcast, type=type)
    if type.op == Op.TypeFloat:
        return words[0].apply(Op.Bitcast, type=code.edit.float_type()).converted(type)
    return words[0].apply(Op.Bitcast if width_of(type) == 32 else Op.SConvert, type=type)
