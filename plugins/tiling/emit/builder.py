"""A builder that writes a function from top to bottom, with structured control flow."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from spvbuild.analysis.predicates import Literal
from spvbuild.artifact.conditions import Expression, Value
from spvbuild.ir import Block, Editor, Function, Instruction, Line, Op, StorageClass
from spvbuild.ir.names import LoopControl, MemorySemantics, Scope
from spvbuild.ir.operations import UMIN
from spvbuild.ir.types import SCALARS, lanes_of, pointee_of, storage_of
from spvbuild_plugins.tiling.emit.sizes import Size
from spvbuild_plugins.tiling.form.kernel import Loop

_OPCODES = {"+": Op.IAdd, "-": Op.ISub, "*": Op.IMul, "//": Op.UDiv}


@dataclass(slots=True)
class Frame:
    """A lexical scope: what is known inside one `if` or loop, and is forgotten after it."""

    values: dict[Instruction, Instruction] = field(default_factory=dict)
    """The emitted value for each of the kernel's values."""
    providers: dict[Instruction, Callable[[], Instruction]] = field(default_factory=dict)
    """A loader for each value that is in a variable or in shared memory."""
    rebinds: int = 0
    """A value with any of these dependences must be computed again in this frame."""
    items: dict[int, Index] = field(default_factory=dict)
    """The current item along each axis that a loop has been opened for, by the axis's bit."""
    true_literals: set[Literal] = field(default_factory=set)
    entered: Loop | None = None
    """A loop that one of the current items is known to have entered."""


class Index:
    """An unsigned 32-bit value of the module being written. Its operators write instructions."""

    __slots__ = ("code", "value")

    def __init__(self, code: Builder, value: Instruction) -> None:
        self.code, self.value = code, value

    def __add__(self, other: Number) -> Index:
        return self if _is(other, 0) else self._new(Op.IAdd, other)

    def __sub__(self, other: Number) -> Index:
        return self if _is(other, 0) else self._new(Op.ISub, other)

    def __mul__(self, other: Number) -> Index:
        if _is(self, 0) or _is(other, 1):
            return self
        return self._new(Op.IMul, other)

    def __floordiv__(self, other: Number) -> Index:
        return self if _is(other, 1) else self._new(Op.UDiv, other)

    def __mod__(self, other: Number) -> Index:
        return self.code.index(0) if _is(other, 1) else self._new(Op.UMod, other)

    def __lt__(self, other: Number) -> Instruction:
        return self.code.add(Op.ULessThan, self.code.boolean, self, self.code.index(other))

    def equals(self, other: Number) -> Instruction:
        """Emits a test for equality."""
        return self.code.add(Op.IEqual, self.code.boolean, self, self.code.index(other))

    def min(self, other: Number) -> Index:
        """Emits the unsigned minimum."""
        return self._new(UMIN, other)

    def _new(self, operation: int, other: Number) -> Index:
        code = self.code
        if operation == Op.IAdd and _is(self, 0):
            return code.index(other)
        return Index(code, code.add(operation, code.u32, self, code.index(other)))

    __radd__, __rmul__ = __add__, __mul__


Number = Index | Size | int


def _is(number: Number, value: int) -> bool:
    if isinstance(number, Index):
        return number.value.op == Op.Constant and number.value.operands[0] == value
    return Size(number).expression == value


class Builder:
    """Builds the body of an empty function. A `Size` must be made of specialization constants."""

    def __init__(self, function: Function, edit: Editor) -> None:
        self.edit, self.function = edit, function
        self.u32, self.boolean = edit.int_type(), edit.bool_type()
        self.frames = [Frame()]
        self.line: Line | None = None
        self.constants: dict[Expression, Instruction] = {}
        self._zeroing_loops: dict[Expression, tuple[Index, Instruction]] = {}
        entry, self.block = edit.add_block(function), edit.add_block(function)
        self._before: Instruction | None = None
        self._end_of_entry = edit.append(entry, Op.Branch, None, self.block)

    def add(self, operation: int, type: Instruction | None, *operands: Any) -> Instruction:
        """Emits an opcode or a GLSL function. An `int` operand is a literal."""
        values = [each.value if isinstance(each, Index) else each for each in operands]
        made = self.edit.operation(self._before or self.block, operation, type, *values)  # type: ignore[arg-type]
        made.line = self.line
        return made

    def index(self, number: Number | Instruction) -> Index:
        """A number as an `Index`: a constant, a specialization constant or a bitcast value."""
        if isinstance(number, Index):
            return number
        if isinstance(number, Instruction):
            return Index(self, self.as_type(number, self.u32))
        return Index(self, self._constant(Size(number).expression))

    def u32_of(self, number: Number) -> Instruction:
        """A number as a plain `u32` value."""
        return self.index(number).value

    def as_type(self, value: Instruction, type: Instruction) -> Instruction:
        """The value, bitcast to that type if it has another."""
        return value if value.type is type else self.add(Op.Bitcast, type, value)

    @contextmanager
    def at_entry(self) -> Iterator[None]:
        """Emits the context's code, which must not branch, in the entry block."""
        outer, self._before = self._before, self._end_of_entry
        yield
        self._before = outer

    @contextmanager
    def frame(self, **known: Any) -> Iterator[Frame]:
        """Opens a frame with those fields."""
        self.frames.append(Frame(**known))
        yield self.frames[-1]
        self.frames.pop()

    @contextmanager
    def if_then(self, condition: Instruction | None) -> Iterator[Frame]:
        """Emits the context's code in an `if`. A condition of None always holds."""
        if condition is None:
            with self.frame() as frame:
                yield frame
            return
        inside, after = self._new_block(), self._new_block()
        self.add(Op.SelectionMerge, None, after, 0)
        self._branch(Op.BranchConditional, condition, inside, after, at=inside)
        with self.frame() as frame:
            yield frame
        self._branch(Op.Branch, after, at=after)

    @contextmanager
    def for_range(
        self, first: Number, end: Number, step: Number = 1, control: int = 0
    ) -> Iterator[Index]:
        """Emits a loop over `range(first, end, step)`, and yields its counter."""
        start, end, before = self.index(first), self.index(end), self.block
        header, body, after = (self._new_block() for _ in range(3))
        self._branch(Op.Branch, header, at=header)
        counter = Index(self, self.add(Op.Phi, self.u32))
        continues = counter < end
        merge = self.add(Op.LoopMerge, None, after, body, control)
        self._branch(Op.BranchConditional, continues, body, after, at=body)
        with self.frame():
            yield counter
        self._branch(Op.Branch, latch := self._new_block(), at=latch)
        self.edit.substitute(merge, body, latch)
        self.edit.set_operands(counter.value, [start.value, before, (counter + step).value, latch])
        self._branch(Op.Branch, header, at=after)

    @contextmanager
    def unrolled(self, count: Size | int) -> Iterator[Index]:
        """Emits a loop over `range(count)` that the driver is asked to unroll."""
        if _is(count, 1):
            with self.frame():
                yield self.index(0)
        else:
            with self.for_range(0, count, control=LoopControl.Unroll) as counter:
                yield counter

    @contextmanager
    def endless_loop(self) -> Iterator[Callable[[Instruction], None]]:
        """Emits an endless loop, and yields a function that emits a conditional `break`."""
        header, body, latch, after = (self._new_block() for _ in range(4))
        self._branch(Op.Branch, header, at=header)
        # Mesa miscounts some such loops when it unrolls them.
        self.add(Op.LoopMerge, None, after, latch, LoopControl.DontUnroll)
        self._branch(Op.Branch, body, at=body)

        def break_if(test: Instruction) -> None:
            self._branch(Op.BranchConditional, test, after, rest := self._new_block(), at=rest)

        with self.frame():
            yield break_if
        self._branch(Op.Branch, latch, at=latch)
        self._branch(Op.Branch, header, at=after)

    def select(self, test: Instruction, a: Instruction, b: Instruction) -> Instruction:
        """Emits a select of any type. Before SPIR-V 1.4, a scalar test selects only scalars."""
        if a.type.op == Op.TypeVector and test.type.op in SCALARS:
            tests = self.edit.vector_type(self.boolean, lanes_of(a.type))
            test = self.add(Op.CompositeConstruct, tests, *[test] * lanes_of(a.type))
        if a.type.op in SCALARS or a.type.op == Op.TypeVector:
            return self.add(Op.Select, a.type, test, a, b)
        pair = self._array(a.type, 2)
        both = self.edit.local_variable(self.function, pair)
        self.add(Op.Store, None, both, self.add(Op.CompositeConstruct, pair, a, b))
        return self.load(both, self.index(self.select(test, self.u32_of(0), self.u32_of(1))))

    def local(self, type: Instruction, length: Size | int | None = None) -> Instruction:
        """Declares a zeroed variable of each invocation; with a length, an array."""
        whole = self._array(type, length)
        if length is None or isinstance(Size(length).expression, int):
            return self.edit.local_variable(self.function, whole, self.edit.zero(whole))
        # SPIRV-Cross, and so MoltenVK, rejects a null constant whose length is specialized.
        variable = self.edit.local_variable(self.function, whole)
        outer, (counter, self._before) = self._before, self._zeroing_loop(Size(length))
        self.store(self.edit.zero(type), variable, counter)
        self._before = outer
        return variable

    def _zeroing_loop(self, length: Size) -> tuple[Index, Instruction]:
        """The counter and the body's end of the loop, after the entry block, for that length."""
        if length.expression not in self._zeroing_loops:
            outer, (rest,) = (self.block, self._before), self._end_of_entry.operands
            self.block, self._before = self._new_block(), None
            self.edit.set_operands(self._end_of_entry, [self.block])
            with self.unrolled(length) as counter:
                body = self.block
            self.add(Op.Branch, None, rest)
            self.block, self._before = outer
            self._zeroing_loops[length.expression] = counter, body.terminator
        return self._zeroing_loops[length.expression]

    def shared(self, type: Instruction, length: Size | int | None, name: str) -> Instruction:
        """Declares a variable in shared memory; with a length, an array."""
        variable = self.edit.global_variable(
            StorageClass.Workgroup, self._array(type, length), name
        )
        self.edit.use_in_entry_point(variable, self.function)
        return variable

    def _array(self, type: Instruction, length: Size | int | None) -> Instruction:
        if length is None:
            return type
        return self.edit.declare(Op.TypeArray, None, type, self.u32_of(length))

    def element(self, variable: Instruction, *indices: Number) -> Instruction:
        """Emits a pointer to an element of nested arrays and vectors."""
        type = pointee_of(variable)
        for _ in indices:
            type = type.operands[0]
        pointer = self.edit.pointer_type(storage_of(variable), type)
        chain = list(map(self.index, indices))
        return self.add(Op.AccessChain, pointer, variable, *chain) if chain else variable

    def load(self, variable: Instruction, *indices: Number) -> Instruction:
        """Emits a load of a variable, or of an element of it."""
        pointer = self.element(variable, *indices)
        return self.add(Op.Load, pointee_of(pointer), pointer)

    def store(self, value: Instruction, variable: Instruction, *indices: Number) -> None:
        """Emits a store to a variable, or to an element of it."""
        self.add(Op.Store, None, self.element(variable, *indices), value)

    def barrier(
        self, scope: int = Scope.Workgroup, memory: int = MemorySemantics.WorkgroupMemory
    ) -> None:
        """Emits a control barrier that also orders that kind of memory."""
        order = self.index(MemorySemantics.AcquireRelease | memory)
        self.add(Op.ControlBarrier, None, self.index(scope), self.index(scope), order)

    def _constant(self, expression: Any) -> Instruction:
        if isinstance(expression, int):
            return self.edit.constant(self.u32, expression)
        if expression not in self.constants:
            assert not isinstance(expression, Value), expression
            operator, *parts = expression
            operands = (_OPCODES[operator], *map(self._constant, parts))
            self.constants[expression] = self.edit.declare(Op.SpecConstantOp, self.u32, *operands)
        return self.constants[expression]

    def _new_block(self) -> Block:
        return self.edit.add_block(self.function)

    def _branch(self, op: int, *operands: Any, at: Block) -> None:
        self.add(op, None, *operands)
        self.block = at
