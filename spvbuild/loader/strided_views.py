"""The pipeline pass that makes a Python kernel's module access strided views in place.

It runs after bounds checks, race proofs and schedules, and changes only addresses. Those passes
reason about an array's elements in C order, and the mapping from them to a view that may be
written is one to one, so all that they proved still holds. `artifact.strided` has the mapping.
"""

from __future__ import annotations

from typing import Any

from spvbuild.analysis import memory
from spvbuild.analysis.layouts import Place
from spvbuild.artifact.strided import SHIFT_BITS, StridedForm
from spvbuild.errors import DeviceError
from spvbuild.ir import Capability, Decoration, Editor, Function, Instruction, Op, StorageClass
from spvbuild.ir.model import ATOMICS
from spvbuild.ir.types import NUMBERS, bits_of, pointee_of, width_of
from spvbuild.transform import eliminate_common_subexpressions, remove_dead_code
from spvbuild.transform.dce import erase_variable
from spvbuild.transform.push_constants import PushConstantWords, add_members, push_blocks
from spvbuild.unit import Unit

_Steps = list[tuple[Instruction, int]]
"""The computed part of an address: each index, with its stride in bytes."""


def run(unit: Unit, forms: tuple[StridedForm, ...], push_offset: int, binding: int | None) -> None:
    """The views' words are in a uniform buffer at `binding`, or else pushed at `push_offset`."""
    edit, count = unit.edit, sum(form.words for form in forms)
    if binding is None:
        words = _insert_push_constants(count, push_offset, edit)
    else:
        words = _add_uniform_block(count, binding, edit)
    bound, first = memory.by_binding(unit.module.variables()), 0
    for form in forms:
        _StridedBinding(unit, form, words, first).rewrite(bound.get((0, form.binding), []))
        first += form.words


def _insert_push_constants(count: int, offset: int, edit: Editor) -> PushConstantWords:
    """Adds words before the implicit push constants, which move up."""
    blocks = push_blocks(edit.module)
    for struct in map(pointee_of, blocks):
        for member in range(len(struct.operands)):
            if (at := Place(struct).part(member).offset) >= offset:
                edit.decorate(struct, Decoration.Offset, at + 4 * count, member=member)
    return add_members(blocks, [edit.int_type()] * count, offset, edit)


def _add_uniform_block(count: int, binding: int, edit: Editor) -> PushConstantWords:
    struct = edit.declare_new(Op.TypeStruct, None, *[edit.int_type()] * count)
    edit.decorate(struct, Decoration.Block)
    for member in range(count):
        edit.decorate(struct, Decoration.Offset, 4 * member, member=member)
    variable = edit.global_variable(StorageClass.Uniform, struct, None)
    edit.decorate(variable, Decoration.DescriptorSet, 0)
    edit.decorate(variable, Decoration.Binding, binding)
    return PushConstantWords(variable, 0, 0)


class _StridedBinding:
    """Rewrites the accesses to one array parameter."""

    def __init__(self, unit: Unit, form: StridedForm, words: PushConstantWords, first: int) -> None:
        self._name, self._edit, self._form = unit.name, unit.edit, form
        self._words, self._first, self._u32 = words, first, unit.edit.int_type()
        self._loaded: dict[Function, list[Instruction]] = {}
        self._scalar_views: dict[Instruction, Instruction] = {}
        self._at: Instruction

    def rewrite(self, variables: list[Instruction]) -> None:
        """Redirects every access through the binding's variables."""
        edit, split = self._edit, []
        for variable in variables:
            stride = Place(pointee_of(variable)).part(0).stride
            is_whole = self._form.unit % stride == 0
            split += [variable] * (not is_whole)
            for access, pointer in list(memory.final_uses(variable)):
                self._at = access
                if access.op == Op.EntryPoint:
                    continue
                if is_whole and access.op in (Op.Load, Op.Store, *ATOMICS):
                    edit.substitute(access, pointer, self._moved(pointer, stride))
                else:
                    self._split(access, pointer)
        for function in self._loaded:
            eliminate_common_subexpressions(function, edit)
            remove_dead_code(function, edit)
        for variable in split:
            erase_variable(variable, edit)
        kept = [*(each for each in variables if each not in split), *self._scalar_views.values()]
        if kept[1:] and any(map(memory.is_written, kept)):
            for variable in kept:
                edit.decorate(variable, Decoration.Aliased)

    def _moved(self, pointer: Instruction, stride: int) -> Instruction:
        """The pointer into the view, for a variable whose elements each lie within a chunk."""
        member, index, *rest = _indices(pointer)
        position = self._position([(index, stride)], 0, stride)
        variable = memory.root_of(pointer)
        return self._new(Op.AccessChain, pointer.type, variable, member, position, *rest)

    def _split(self, access: Instruction, pointer: Instruction) -> None:
        """Replaces an access by one for each scalar, as they need not be neighbours in the view."""
        edit, variable = self._edit, memory.root_of(pointer)
        place, steps = Place(pointee_of(variable)), []
        for index in _indices(pointer):
            if (constant := bits_of(index)) is None:
                steps.append((index, place.stride))
            place = place.part(constant or 0)
        if access.op == Op.Load:
            edit.replace(access, self._load(variable, steps, place))
        elif access.op == Op.Store:
            self._store(variable, steps, place, access.operands[1])
            edit.erase(access)
        elif access.op in ATOMICS and self._piece(place.type) is place.type:
            edit.substitute(
                access, pointer, self._pointer(variable, steps, place.offset, place.type)
            )
        else:
            raise DeviceError(
                f"{self._name}: a pass uses {variable.name or 'an array'} in a way that only a"
                " contiguous array allows; pass the view's .copy()"
            )

    def _load(self, variable: Instruction, steps: _Steps, place: Place) -> Instruction:
        type = place.type
        if type.op not in NUMBERS:
            parts = [self._load(variable, steps, part) for part in place.parts()]
            return self._new(Op.CompositeConstruct, type, *parts)
        piece, options = self._piece(type), memory.without_alignment(self._at.operands[1:])
        parts = []
        for shift in range(0, width_of(type), width_of(piece)):
            pointer = self._pointer(variable, steps, place.offset + shift // 8, piece)
            parts.append(self._new(Op.Load, piece, pointer, *options))
        if piece is type:
            return parts[0]
        whole = self._edit.int_type(width_of(type))
        value, *rest = (self._new(Op.UConvert, whole, part) for part in parts)
        for number, part in enumerate(rest, 1):
            moved = self._new(
                Op.ShiftLeftLogical, whole, part, self._word(number * width_of(piece))
            )
            value = self._new(Op.BitwiseOr, whole, value, moved)
        return self._cast(value, type)

    def _store(
        self, variable: Instruction, steps: _Steps, place: Place, value: Instruction
    ) -> None:
        type = place.type
        if type.op not in NUMBERS:
            for number, part in enumerate(place.parts()):
                inner = self._new(Op.CompositeExtract, part.type, value, number)
                self._store(variable, steps, part, inner)
            return
        piece, options = self._piece(type), memory.without_alignment(self._at.operands[2:])
        for shift in range(0, width_of(type), width_of(piece)):
            stored = value
            if piece is not type:
                bits = self._cast(value, self._edit.int_type(width_of(type)))
                bits = self._new(Op.ShiftRightLogical, bits.type, bits, self._word(shift))
                stored = self._new(Op.UConvert, piece, bits)
            pointer = self._pointer(variable, steps, place.offset + shift // 8, piece)
            self._new(Op.Store, None, pointer, stored, *options)

    def _piece(self, scalar: Instruction) -> Instruction:
        """The type in which a scalar is accessed. A schedule may read narrow elements as words."""
        bits = 8 * self._form.unit
        if width_of(scalar) <= bits:
            return scalar
        if bits < 32:
            self._edit.set_capability(getattr(Capability, f"StorageBuffer{bits}BitAccess"))
            if bits == 8:
                self._edit.set_extension("SPV_KHR_8bit_storage")
        return self._edit.int_type(bits)

    def _pointer(
        self, variable: Instruction, steps: _Steps, offset: int, scalar: Instruction
    ) -> Instruction:
        """A pointer to the scalar at a contiguous address, through a variable of such scalars."""
        edit, size = self._edit, width_of(scalar) // 8
        if (view := self._scalar_views.get(scalar)) is None:
            array = edit.declare_new(Op.TypeRuntimeArray, None, scalar)
            edit.decorate(array, Decoration.ArrayStride, size)
            block = edit.declare_new(Op.TypeStruct, None, array)
            edit.copy_attributes(pointee_of(variable), block)
            view = edit.global_variable(StorageClass.StorageBuffer, block, None)
            edit.copy_attributes(variable, view)
            self._scalar_views[scalar] = view
        edit.use_in_entry_point(view, self._at.block.function)
        type = edit.pointer_type(StorageClass.StorageBuffer, scalar)
        position = self._position(steps, offset, size)
        return self._new(Op.AccessChain, type, view, self._word(0), position)

    def _position(self, steps: _Steps, offset: int, size: int) -> Instruction:
        """Where a contiguous address lies in the view, counted in items of `size` bytes."""
        chunk, unit = self._form.chunk, self._form.unit
        if not self._form.axes:
            start = self._scaled(self._view_words()[0], unit // size)
            return self._add(start, self._address(steps, offset, size))
        if all(stride % chunk == 0 for _, stride in steps):
            number, within = self._address(steps, offset, chunk), self._word(offset % chunk // size)
        else:
            address, count = self._address(steps, offset, size), self._word(chunk // size)
            number, within = (self._new(op, self._u32, address, count) for op in (Op.UDiv, Op.UMod))
        return self._add(self._scaled(self._chunk_start(number), unit // size), within)

    def _chunk_start(self, number: Instruction) -> Instruction:
        u32, (offset, stride, *outer) = self._u32, self._view_words()
        total = self._add(offset, self._new(Op.IMul, u32, number, stride))
        for axis in range(self._form.axes - 1):
            correction, multiplier = outer[2 * axis : 2 * axis + 2]
            shift = self._new(Op.ShiftRightLogical, u32, outer[-1], self._word(axis * SHIFT_BITS))
            shift = self._new(Op.BitwiseAnd, u32, shift, self._word((1 << SHIFT_BITS) - 1))
            product = self._new(Op.UMulExtended, self._pair_type(), number, multiplier)
            high = self._new(Op.CompositeExtract, u32, product, 1)
            quotient = self._new(Op.ShiftRightLogical, u32, high, shift)
            total = self._add(total, self._new(Op.IMul, u32, quotient, correction))
        return total

    def _pair_type(self) -> Instruction:
        pair = [self._u32] * 2
        for found in self._edit.module.globals:
            if found.op == Op.TypeStruct and found.operands == pair and not found.decorations:
                return found
        return self._edit.declare_new(Op.TypeStruct, None, *pair)

    def _view_words(self) -> list[Instruction]:
        function = self._at.block.function
        if function not in self._loaded:  # At its start, as some drivers hoist no load from a loop.
            numbers, start = range(self._first, self._first + self._form.words), function.start
            self._loaded[function] = [self._words.load(n, start, self._edit) for n in numbers]
        return self._loaded[function]

    def _address(self, steps: _Steps, offset: int, size: int) -> Instruction:
        total = self._word(offset // size)
        for index, stride in steps:
            if width_of(index.type) != 32:
                index = self._new(Op.UConvert, self._u32, index)
            total = self._add(total, self._scaled(self._cast(index, self._u32), stride // size))
        return total

    def _add(self, a: Instruction, b: Instruction) -> Instruction:
        if 0 in (bits_of(a), bits_of(b)):
            return b if bits_of(a) == 0 else a
        return self._new(Op.IAdd, self._u32, a, b)

    def _scaled(self, value: Instruction, factor: int) -> Instruction:
        return value if factor == 1 else self._new(Op.IMul, self._u32, value, self._word(factor))

    def _cast(self, value: Instruction, type: Instruction) -> Instruction:
        return value if value.type is type else self._new(Op.Bitcast, type, value)

    def _word(self, number: int) -> Instruction:
        return self._edit.constant(self._u32, number)

    def _new(self, op: int, type: Any, *operands: Any) -> Instruction:
        return self._edit.insert(self._at, op, type, *operands)


def _indices(pointer: Instruction) -> list[Instruction]:
    chains = reversed(memory.access_chains_of(pointer))
    return [index for chain in chains for index in chain.operands[1:]]
