"""Finds the 32-bit words of a buffer that hold an element of another size."""

from __future__ import annotations

from spvbuild.analysis.layouts import Place
from spvbuild.analysis.memory import path_of
from spvbuild.ir import Decoration, Editor, Instruction, Op, StorageClass
from spvbuild.ir.intrinsics import (
    INTRINSIC_SET,
    LIMIT,
    UNCHECKED,
    intrinsic_of,
    position_and_limits,
)
from spvbuild.ir.types import bits_of, pointee_of


class WordViews:
    """Gives each buffer that needs one a second variable, which sees it as words."""

    def __init__(self, edit: Editor) -> None:
        self._edit, self._u32 = edit, edit.int_type()
        self.views: dict[Instruction, Instruction] = {}

    def word_of(
        self, pointer: Instruction, before: Instruction, offset: int = 0
    ) -> tuple[Instruction, Instruction]:
        """The word with that byte of the element, under its bounds; and the byte's shift."""
        edit, u32 = self._edit, self._u32

        def new(op: int, a: Instruction, b: Instruction | int) -> Instruction:
            return edit.insert(
                before, op, u32, a, edit.constant(u32, b) if isinstance(b, int) else b
            )

        variable, path = path_of(pointer)
        place, address, limits = Place(pointee_of(variable)), edit.zero(u32), []
        for index in path:
            if place.type.op == Op.TypeStruct:
                place = place.part(bits_of(index) or 0)
                continue
            position, marks = position_and_limits(index)
            limits += [mark.operands[3:] for mark in marks]
            if not intrinsic_of(index):
                names = (edit.string(variable.name or ""), edit.string(""))
                limits.append([index, self._length(place.type, variable, before), *names])
            address = new(Op.IAdd, address, new(Op.IMul, position, place.stride))
            place = place.part(0)
        address = new(Op.IAdd, address, place.offset + offset)
        index, marks_set = (
            new(Op.ShiftRightLogical, address, 2),
            edit.instruction_set(INTRINSIC_SET),
        )
        index = edit.insert(before, Op.ExtInst, u32, marks_set, UNCHECKED, index)
        for limit in limits:
            index = edit.insert(before, Op.ExtInst, u32, marks_set, LIMIT, index, *limit)
        type = edit.pointer_type(StorageClass.StorageBuffer, u32)
        view = self._view(variable, before)
        word = edit.insert(before, Op.AccessChain, type, view, edit.zero(u32), index)
        return word, new(Op.IMul, new(Op.BitwiseAnd, address, 3), 8)

    def _length(self, type: Instruction, variable: Instruction, before: Instruction) -> Instruction:
        if type.op == Op.TypeRuntimeArray:
            return self._edit.insert(before, Op.ArrayLength, self._u32, variable, 0)
        length = type.operands[1]
        return self._edit.constant(self._u32, length) if isinstance(length, int) else length

    def _view(self, variable: Instruction, user: Instruction) -> Instruction:
        edit = self._edit
        if variable not in self.views:
            words = edit.declare_new(Op.TypeRuntimeArray, None, self._u32)
            edit.decorate(words, Decoration.ArrayStride, 4)
            block = edit.declare_new(Op.TypeStruct, None, words)
            edit.copy_attributes(pointee_of(variable), block)
            edit.decorate(variable, Decoration.Aliased)
            view = edit.global_variable(StorageClass.StorageBuffer, block, None)
            edit.copy_attributes(variable, view)
            edit.use_in_entry_point(view, user.block.function)
            self.views[variable] = view
        return self.views[variable]
