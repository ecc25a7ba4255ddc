"""A cooperative matrix as a value: its type, and the components that each lane holds."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from spvbuild.artifact.function import matrix_feature
from spvbuild.ir import Instruction, Op, StorageClass
from spvbuild.ir.intrinsics import UNCHECKED
from spvbuild.ir.names import Scope
from spvbuild.ir.operations import UMIN
from spvbuild_plugins.python.errors import CompileError
from spvbuild_plugins.python.model.emitter import Emitter
from spvbuild_plugins.python.model.types import BOOL, U32, Type
from spvbuild_plugins.python.model.uniformity import ConvergentOperation
from spvbuild_plugins.python.model.values import Dynamic, Node, Number, Opaque, describe
from spvbuild_plugins.python.syntax.walker import Walker

USES = ("a", "b", "accumulator")


@dataclass(eq=False, slots=True)
class CooperativeMatrix(Dynamic):
    """A matrix whose elements are spread over the lanes of a subgroup."""

    ir: Instruction
    element: Type
    shape: tuple[int, int]
    use: str

    def describe(self) -> str:
        return f"a {self.shape[0]}x{self.shape[1]} matrix of {self.element} as {self.use}"

    def flatten(self) -> Node:
        key = (self.element, self.shape, self.use)
        return Node([Opaque(self.ir)], key, lambda parts: CooperativeMatrix(parts[0].ir, *key))


def matrix_type(w: Walker, element: Any, shape: Any, use: Any) -> Instruction:
    """The SPIR-V type of a matrix, which the kernel then needs of its device."""
    w.invocations.require_workgroup("a cooperative matrix")
    if (
        not isinstance(element, Type)
        or element.components > 1
        or element.kind == "b"
        or element.is_bf16
    ):
        raise CompileError("a cooperative matrix holds integers, f16, f32 or f64")
    is_pair = isinstance(shape, tuple) and len(shape) == 2
    if not is_pair or not all(type(length) is int and 0 < length <= 256 for length in shape):
        raise CompileError("a matrix's shape is two constants, as in (16, 16)")
    if not isinstance(use, str) or use not in USES:
        raise CompileError(f'use is "a", "b" or "accumulator", not {describe(use)}')
    w.findings.matrices[matrix_feature(use, shape[0], shape[1], element.dtype.str[1:])] = None
    numbers = map(w.emit.word, (Scope.Subgroup, *shape, USES.index(use)))
    return w.emit.edit.declare(Op.TypeCooperativeMatrixKHR, None, w.emit.type(element), *numbers)


def convergent(w: Walker, op: int, type: Instruction | None, *operands: Any) -> Instruction:
    """Inserts an instruction that the whole subgroup must reach."""
    made = w.emit.new(op, type, *operands)
    w.uniformity.require(ConvergentOperation(made, "this matrix operation", True, w.locations()))
    return made


class Components:
    """A copy of a matrix in a variable, where alone it can take a computed index."""

    def __init__(self, w: Walker, matrix: CooperativeMatrix) -> None:
        self._emit, self._like = w.emit, matrix
        self._variable = w.emit.edit.local_variable(w.emit.function, matrix.ir.type)
        w.emit.new(Op.Store, None, self._variable, matrix.ir)

    def __getitem__(self, at: Number) -> Number:
        return self._emit.op(Op.Load, self._like.element, self._pointer(at))

    def __setitem__(self, at: Number, value: Number) -> None:
        self._emit.new(Op.Store, None, self._pointer(at), value)

    def matrix(self) -> CooperativeMatrix:
        """The matrix that the variable holds now."""
        return replace(self._like, ir=self._emit.new(Op.Load, self._like.ir.type, self._variable))

    def _pointer(self, at: Number) -> Instruction:
        emit = self._emit
        type = emit.edit.pointer_type(StorageClass.Function, emit.type(self._like.element))
        index = emit.intrinsic(UNCHECKED, at.ir.type, at)
        return emit.new(Op.AccessChain, type, self._variable, index)


@contextmanager
def each_component(emit: Emitter, matrix: CooperativeMatrix) -> Iterator[Number]:
    """A loop over a lane's components, whose body assigns to none of the kernel's variables."""
    count = emit.op(Op.CooperativeMatrixLengthKHR, U32, matrix.ir.type)
    # The minimum changes nothing, but bounds the loop for the passes.
    count = emit.op(UMIN, U32, count, emit.word(matrix.shape[0] * matrix.shape[1]))
    before = emit.block
    header, body, latch, after = (emit.add_block() for _ in range(4))
    emit.end_block(Op.Branch, header)
    emit.before = header
    at = emit.op(Op.Phi, U32, emit.word(0), before)
    has_more = emit.op(Op.ULessThan, BOOL, at, count)
    emit.new(Op.LoopMerge, None, after, latch, 0)
    emit.end_block(Op.BranchConditional, has_more, body, after)
    emit.before = body
    yield at
    emit.end_block(Op.Branch, latch)
    emit.before = latch
    emit.edit.set_incoming(at.ir, latch, emit.op(Op.IAdd, U32, at, emit.word(1)).ir)
    emit.end_block(Op.Branch, header)
    emit.before = after
