"""Makes the step for each instruction, with the item's own place for the built-ins."""

from __future__ import annotations

from typing import Any

from spvbuild.analysis import memory
from spvbuild.analysis.effects import is_pure
from spvbuild.analysis.lanes import gathered_lane
from spvbuild.analysis.reflection import workgroup_size
from spvbuild.ir import OUTSIDE, BuiltIn, Decoration, Editor, Instruction, Op, StorageClass
from spvbuild.ir.model import ACCESS_CHAINS
from spvbuild.ir.operations import SCLAMP, SMAX, SMIN, UCLAMP, UMAX, UMIN, operation_of
from spvbuild.ir.types import bits_of, lanes_of, scalar_of, storage_of
from spvbuild_plugins.tiling.obstacles import Obstacle, is_changed, table_in
from spvbuild_plugins.tiling.steps import DIVISIONS, EVERY_AXIS, Kernel, Loop, Run, Step

_MAY_TRAP = {Op.ConvertFToS, Op.ConvertFToU, Op.VectorExtractDynamic, Op.VectorInsertDynamic}
_LANE_BY_LANE = {Op.Bitcast, Op.IAdd, Op.ISub, Op.IMul, Op.UConvert, Op.SConvert}
_LANE_BY_LANE |= {Op.ConvertUToF, Op.ConvertSToF, SMIN, SMAX, SCLAMP, UMIN, UMAX, UCLAMP}
_MOST_LANES = 100


class Values:
    def __init__(self, edit: Editor) -> None:
        self._module, self._u32, self._bool = edit.module, edit.int_type(), edit.bool_type()
        self.true = Step(Op.ConstantTrue, self._bool)
        self.false = Step(Op.ConstantFalse, self._bool)
        top = Loop(Step(Op.Nop, self._bool), None)
        top.mask.axes = EVERY_AXIS
        self.kernel = Kernel(top, {}, [Step(Op.Nop, self._u32) for _ in "xyz"])
        self.of_original: dict[Any, Any] = {}
        self.start(top, Run([], top.mask))
        self._first = self._run

    def start(self, loop: Loop, run: Run) -> None:
        """Steps go there from now on."""
        self._loop, self._run = loop, run
        self._lanes: dict[tuple[Instruction, int], Instruction | None] = {}
        loop.body.append(run)

    def add(self, op: int, type: Instruction, *operands: Any) -> Step:
        self._run.steps.append(step := Step(op, type, *operands))
        step.loop = self._loop
        return step

    def logic(self, op: int, *operands: Instruction) -> Step:
        return self.add(op, self._bool, *operands)

    def constant(self, type: Instruction, bits: int) -> Step:
        return Step(Op.Constant, type, bits)

    def of(self, operand: Any) -> Any:
        return self.of_original.get(operand, operand)

    def copy(self, instruction: Instruction) -> None:
        op, type = instruction.op, instruction.type
        operands = [self.of(operand) for operand in instruction.operands]
        root = memory.root_of(instruction.operands[0]) if op in (Op.Load, Op.Store) else None
        made: Instruction | None = None
        if op == Op.Variable:
            made = Step(op, type, table_in(instruction))
        elif root and op == Op.Store and root.block is not OUTSIDE:
            return  # A table starts with its value.
        elif root and storage_of(root) == StorageClass.Input:
            made = self._built_in(instruction)
        elif op == Op.CompositeExtract and operands[0].type.op == Op.TypeVector:
            made = self._lane(*operands)
        self.of_original[instruction] = made or self._plain(instruction, operands, root)

    def _plain(self, original: Instruction, operands: list[Any], root: Instruction | None) -> Step:
        op = original.op
        step = self.add(op, original.type, *operands)
        step.line, step.decorations = original.line, original.decorations
        if root is None:
            divides = op in DIVISIONS and not 0 < (bits_of(operands[1]) or 0) < 0x80
            step.needs_mask = divides or op in _MAY_TRAP
        elif is_pure(original) and (path := _constant_chain(original.operands[0])) is not None:
            # Some drivers would load a push constant at every turn of a loop.
            self._run.steps.pop()
            self._first.steps.append(step)
            step.operands[0], step.loop = path, self.kernel.top
        else:
            step.needs_mask, step.is_of_output = True, is_changed(root, self._module)
            step.axes = EVERY_AXIS if step.is_of_output else 0
        return step

    def _built_in(self, load: Instruction) -> Instruction:
        variable, path = memory.path_of(load.operands[0])
        (kind,) = variable.decoration(Decoration.BuiltIn) or ()
        if not path:
            lanes = [self._position(kind, axis, scalar_of(load.type)) for axis in range(3)]
            return self.add(Op.CompositeConstruct, load.type, *lanes)
        if (axis := bits_of(path[0])) is None or axis > 2:
            raise Obstacle("it computes which axis to read", load)
        return self._position(kind, axis, load.type)

    def _position(self, kind: int, axis: int, type: Instruction) -> Instruction:
        if kind == BuiltIn.NumWorkgroups:
            value = self.kernel.grid[axis]
        else:
            value = self.kernel.ids.setdefault(axis, Step(Op.Nop, self._u32))
            value.axes = 1 << axis
        size = workgroup_size(self._module, self._module.entry_points[0])[axis]
        if kind != BuiltIn.GlobalInvocationId and size != 1:
            if isinstance(size, int):
                size = self.constant(self._u32, size)
            elif size.type is not self._u32:
                size = self.add(Op.Bitcast, self._u32, size)
            value = self.add(Op.UDiv, self._u32, value, size)
        return value if type is self._u32 else self.add(Op.Bitcast, type, value)

    def _lane(self, vector: Instruction, lane: int) -> Instruction | None:
        """As a scalar of its own, so that one lane of a position does not vary with the others."""
        if (vector, lane) not in self._lanes and len(self._lanes) < _MOST_LANES:
            self._lanes[vector, lane] = None
            self._lanes[vector, lane] = self._new_lane(vector, lane)
        return self._lanes.get((vector, lane))

    def _new_lane(self, vector: Instruction, lane: int) -> Instruction | None:
        if found := gathered_lane(vector, lane):
            return self._taken(*found) if found[0].type.op == Op.TypeVector else found[0]
        (operation, inputs), count = operation_of(vector), lanes_of(vector.type)
        is_step = isinstance(vector, Step)
        if is_step and operation in _LANE_BY_LANE and {lanes_of(o.type) for o in inputs} == {count}:
            lanes = [self._taken(each, lane) for each in inputs]
            function = vector.operands[: -len(lanes)]  # Only an extended instruction names one.
            return self.add(vector.op, scalar_of(vector.type), *function, *lanes)
        return None

    def _taken(self, vector: Instruction, lane: int) -> Instruction:
        found = self._lane(vector, lane)
        return found or self.add(Op.CompositeExtract, scalar_of(vector.type), vector, lane)


def _constant_chain(pointer: Instruction) -> Instruction | None:
    """A pointer that is in bounds wherever it is used."""
    if pointer.op == Op.Variable:
        return pointer
    is_direct = pointer.op in ACCESS_CHAINS and pointer.operands[0].op == Op.Variable
    if is_direct and memory.constant_path(pointer) is not None:
        return Step(pointer.op, pointer.type, *pointer.operands)
    return None
