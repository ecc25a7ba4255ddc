"""What the rule for each instruction builds with.

A value is a register, or a tuple of values for any composite. So composites cost nothing when the
kernel runs, and a lane of a vector on which all invocations agree is held once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from spvbuild.ir import Instruction, Op
from spvbuild.ir.grammar import FORMS
from spvbuild.ir.semantics import bits_dtype
from spvbuild.ir.types import SCALARS, length_of, part_of, width_of
from spvbuild.runtime.simulator.batch import Shape
from spvbuild.runtime.simulator.machine import Compute, DType, Node, Register, Step, constant
from spvbuild.runtime.simulator.reports import Unsupported

Value = Any
Rule = Callable[..., Value]
"""From the builder and the values of an instruction's operands to its own value."""
_Step = TypeVar("_Step", bound=Step)

RULES: dict[int, Rule] = {}


def rule(*operations: int) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(operations, function))
        return function

    return register


class Builder:
    at: Instruction
    """The instruction being lowered."""
    rules: Mapping[int, Rule] = RULES

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.values: dict[Instruction, Value] = {}
        self.nodes = [Node()]
        self.unset: dict[Register, None] = {}
        """Stand-ins for what nothing has set."""

    def add(self, step: _Step) -> _Step:
        self.nodes[-1].steps.append(step)
        return step

    def compute(
        self,
        function: Callable[..., Any],
        inputs: Sequence[Register],
        dtypes: Sequence[DType],
        is_defined: Callable[..., Any] | None = None,
        kind: type[Compute] = Compute,
    ) -> list[Register]:
        """Of constants, at once: that is how specialization constants get their values."""
        known = [register.known for register in inputs]
        if all(value is not None for value in known) and (not is_defined or is_defined(*known)):
            results = function(*known)
            return list(map(constant, dtypes, results if dtypes[1:] else [results]))
        outputs = list(map(Register, dtypes))
        self.add(kind(self.at, inputs, outputs, function, is_defined))
        return outputs

    def number(self, value: Register | Instruction) -> int:
        """A constant's."""
        known = (value if isinstance(value, Register) else self.values[value]).known
        if known is None:
            raise Unsupported("an operand that is not a constant")
        return int(known[0])

    def length(self, type: Instruction) -> int:
        """How many parts a composite has. Each lane holds its share of a cooperative matrix."""
        if type.op == Op.TypeArray:
            return self.number(type.operands[1])
        if type.op == Op.TypeCooperativeMatrixKHR:
            rows, columns = map(self.number, type.operands[2:4])
            share, rest = divmod(rows * columns, self.shape.subgroup_size)
            if rest:
                raise Unsupported(f"a {rows} by {columns} matrix in subgroups of this size")
            return share
        if (length := length_of(type)) is None:
            raise Unsupported(f"a value of Op{FORMS[type.op].name}")
        return length

    def filled(self, type: Instruction, make: Callable[[DType], Register]) -> Value:
        if type.op in SCALARS:
            return make(dtype_of(type))
        return tuple(self.filled(part_of(type, at), make) for at in range(self.length(type)))

    def shaped(self, registers: Sequence[Register]) -> Value:
        """As a value of the instruction's type."""
        remaining = iter(registers)
        return self.filled(self.at.type, lambda _: next(remaining))

    def dtypes(self) -> list[DType]:
        """Of each scalar in the instruction's result."""
        return [register.dtype for register in scalars(self.filled(self.at.type, Register))]


def dtype_of(scalar: Instruction) -> DType:
    if scalar.op != Op.TypeFloat:
        return bits_dtype(width_of(scalar))
    if scalar.operands[1:]:
        raise Unsupported("a float that is not IEEE 754")
    return np.dtype(f"f{width_of(scalar) // 8}")


def scalars(value: Value) -> Iterator[Register]:
    if isinstance(value, Register):
        yield value
    elif type(value) is tuple:
        for part in value:
            yield from scalars(part)
    else:
        raise Unsupported("a pointer or an image that is chosen at run time")


def lanewise(function: Callable[..., Value], *values: Value) -> Value:
    """For each scalar of composites of one shape. A lone scalar goes with every one of them."""
    lengths = [len(value) for value in values if type(value) is tuple]
    if not lengths:
        return function(*scalars(values))
    columns = ([v] * lengths[0] if isinstance(v, Register) else v for v in values)
    return tuple(lanewise(function, *parts) for parts in zip(*columns, strict=True))
