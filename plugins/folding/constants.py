"""Works out operations whose operands are all constants."""

from __future__ import annotations

import numpy as np

from spvbuild.analysis.features import lacking_capability
from spvbuild.ir import Decoration, ExecutionMode, Instruction, Op
from spvbuild.ir.operations import operation_name, operation_of
from spvbuild.ir.semantics import SEMANTICS, bits_dtype, evaluate_constants
from spvbuild.ir.types import (
    CONSTANTS,
    SCALARS,
    bits_of,
    lanes_of,
    length_of,
    part_of,
    scalar_of,
    width_of,
)
from spvbuild.plugin import Unit

_OTHER_FLOAT_RULES = (ExecutionMode.RoundingModeRTZ, ExecutionMode.DenormFlushToZero)
_MOST_PARTS = 64


class Constants:
    def __init__(self, unit: Unit) -> None:
        self._unit, self._edit = unit, unit.edit
        modes = unit.module.execution_modes
        self._floats_are_ieee = not any(mode.operands[1] in _OTHER_FLOAT_RULES for mode in modes)
        self._refused: set[Instruction] = set()

    def lanes(self, value: Instruction) -> list[int] | None:
        """The bits of each lane of a constant scalar or vector."""
        if value.op not in CONSTANTS or not _is_plain(value.type):
            return None
        if value.op == Op.ConstantNull:
            return [0] * lanes_of(value.type)
        lanes = (
            [bits_of(part) for part in value.operands]
            if value.type.op == Op.TypeVector
            else [bits_of(value)]
        )
        return None if None in lanes else lanes  # type: ignore[return-value]

    def can_make(self, type: Instruction) -> bool:
        """A module that only loads and stores a narrow type may have no constants of it."""
        return not lacking_capability(type, self._unit.module)

    def parts(self, value: Instruction) -> list[Instruction] | None:
        """Of a constant composite."""
        if value.op == Op.ConstantComposite and length_of(value.type):
            return list(value.operands)
        length = length_of(value.type) if value.op == Op.ConstantNull else None
        if not length or length > _MOST_PARTS:
            return None
        types = [part_of(value.type, index) for index in range(length)]
        return [
            self._edit.constant(type, 0)
            if _is_plain(type)
            else self._edit.declare(Op.ConstantNull, type)
            for type in types
        ]

    def fold(self, instruction: Instruction) -> Instruction | None:
        operation, operands = operation_of(instruction)
        for operand in operands:
            if isinstance(operand, Instruction) and operand.op not in CONSTANTS:
                return None
        if not self.can_make(instruction.type):
            return None
        if operation in (Op.CompositeConstruct, Op.CompositeInsert):
            return self._composite(instruction)
        values = [self.lanes(o) if isinstance(o, Instruction) else None for o in operands]
        if None in values:
            return None
        known = [(lanes or [], width_of(o.type)) for lanes, o in zip(values, operands, strict=True)]
        if operation in (Op.Any, Op.All):
            return self._edit.constant(
                instruction.type, (any if operation == Op.Any else all)(known[0][0])
            )
        if operation == Op.Bitcast and _is_plain(instruction.type):
            bits = np.array(known[0][0], bits_dtype(known[0][1]).newbyteorder("<"))
            recast = bits.view(bits_dtype(width_of(instruction.type)).newbyteorder("<"))
            return self._edit.constant(instruction.type, recast.tolist())
        return self._arithmetic(instruction, operation, known) if operation in SEMANTICS else None

    def _arithmetic(
        self, instruction: Instruction, operation: int, operands: list[tuple[list[int], int]]
    ) -> Instruction | None:
        type, meaning = instruction.type, SEMANTICS[operation]
        is_pair = type.op == Op.TypeStruct
        each = part_of(type, 0) if is_pair else type
        rounds_otherwise = instruction.is_decorated(Decoration.FPRoundingMode)
        is_float = "f" in meaning.reads + meaning.gives
        if not _is_plain(each) or (is_float and (rounds_otherwise or not self._floats_are_ieee)):
            return None
        lanes = evaluate_constants(operation, width_of(each), operands)
        if lanes is None:
            if instruction not in self._refused:
                self._refused.add(instruction)
                name = operation_name(operation)
                self._unit.remark(
                    f"left {name} alone: it is undefined for its constants", instruction
                )
            return None
        if not is_pair:
            return self._edit.constant(type, lanes)
        return self._edit.declare(
            Op.ConstantComposite, type, *(self._edit.constant(each, half) for half in lanes)
        )

    def _composite(self, instruction: Instruction) -> Instruction | None:
        type, operands = instruction.type, instruction.operands
        if instruction.op == Op.CompositeInsert:
            return self._inserted(operands[1], operands[0], operands[2:])
        if type.op == Op.TypeVector:
            operands = [lane for part in operands for lane in self.parts(part) or [part]]
        return (
            self._edit.declare(Op.ConstantComposite, type, *operands) if length_of(type) else None
        )

    def _inserted(
        self, whole: Instruction, part: Instruction, path: list[int]
    ) -> Instruction | None:
        if not path:
            return part
        parts = self.parts(whole)
        if parts is None or len(parts) > _MOST_PARTS or len(path) > _MOST_PARTS:
            return None
        inner = self._inserted(parts[path[0]], part, path[1:])
        if inner is None:
            return None
        parts[path[0]] = inner
        return self._edit.declare(Op.ConstantComposite, whole.type, *parts)


def _is_plain(type: Instruction) -> bool:
    """A scalar or a vector, of booleans, integers or IEEE floats."""
    scalar = scalar_of(type)
    return scalar.op in SCALARS and not (scalar.op == Op.TypeFloat and scalar.operands[1:])
