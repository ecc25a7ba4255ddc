"""Rewrites an access to go through the kept view. It touches the same bytes, and no others."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from spvbuild.analysis.features import missing_capability
from spvbuild.analysis.layouts import Place
from spvbuild.analysis.memory import without_alignment
from spvbuild.ir import Editor, Instruction, Op
from spvbuild.ir.operations import UMAX
from spvbuild.ir.types import NUMBERS, lanes_of, scalar_of, storage_of, width_of
from spvbuild_plugins.aliasing.accesses import Access
from spvbuild_plugins.aliasing.shape import Shape, is_dense


class Redirector:
    """Rewrites accesses to go through the variable `kept`, which has that shape."""

    def __init__(self, kept: Instruction, shape: Shape, edit: Editor) -> None:
        self._kept, self._shape, self._edit = kept, shape, edit
        self._scalar = edit.declare(shape.scalar[0], None, *shape.scalar[1:])
        self._element = edit.vector_type(self._scalar, shape.components)

    def redirect(self, access: Access) -> None:
        """Replace one access by accesses to the same bytes of the kept view."""
        # An index may be the result of an access that has been rewritten: results keep their place.
        self._access, self._at = access, access.instruction
        instruction, edit = access.instruction, self._edit
        if instruction.op == Op.ArrayLength:
            edit.rewrite(instruction, Op.CopyObject, self._length(access.place))
        elif instruction.op == Op.Load:
            edit.rewrite(instruction, Op.CopyObject, self._load(access.place))
        elif instruction.op == Op.Store:
            self._store(access.place, instruction.operands[1])
            edit.erase(instruction)
        else:
            self._atomic(instruction)

    def _length(self, array: Place) -> Instruction:
        type, stride = self._at.type, self._shape.stride
        length = self._new(Op.ArrayLength, type, self._kept, 0)
        if array.offset:
            skipped = self._edit.constant(type, array.offset // stride)
            length = self._new(Op.ISub, type, self._new(UMAX, type, length, skipped), skipped)
        return self._divide(length, array.stride // stride)

    def _load(self, place: Place) -> Instruction:
        if not self._is_contiguous(place):
            parts = [self._load(part) for part in place.parts()]
            return self._new(Op.CompositeConstruct, place.type, *parts)
        memory = without_alignment(self._at.operands[1:])
        chunks = [
            self._new(Op.Load, type, pointer, *memory) for pointer, type in self._pointers(place)
        ]
        return self._join(chunks, place.type)

    def _store(self, place: Place, value: Instruction) -> None:
        if not self._is_contiguous(place):
            for index, part in enumerate(place.parts()):
                self._store(part, self._new(Op.CompositeExtract, part.type, value, index))
            return
        pointers = list(self._pointers(place))
        chunks = self._split(value, pointers[0][1], len(pointers))
        for (pointer, _), chunk in zip(pointers, chunks, strict=True):
            self._new(Op.Store, None, pointer, chunk, *without_alignment(self._at.operands[2:]))

    def _atomic(self, instruction: Instruction) -> None:
        ((pointer, component),) = self._pointers(self._access.place)
        first_value = 4 if instruction.op == Op.AtomicCompareExchange else 3
        values = [self._cast(value, component) for value in instruction.operands[first_value:]]
        operands = [pointer, *instruction.operands[1:first_value], *values]
        if instruction.op == Op.AtomicStore:
            self._edit.set_operands(instruction, operands)
        else:
            result = self._cast(self._new(instruction.op, component, *operands), instruction.type)
            self._edit.rewrite(instruction, Op.CopyObject, result)

    def _is_contiguous(self, place: Place) -> bool:
        """Whether the value is a scalar, or a vector that is a whole number of kept vectors."""
        if place.type.op != Op.TypeVector:
            return place.type.op in NUMBERS
        return (
            is_dense(place)
            and self._shape.components > 1
            and self._shape.is_whole(place, self._access)
        )

    def _pointers(self, place: Place) -> Iterator[tuple[Instruction, Instruction]]:
        """Yield a pointer and its pointee type for each chunk of a value, lowest address first."""
        shape, size = self._shape, lanes_of(place.type) * width_of(place.type) // 8
        if shape.is_whole(place, self._access):
            for offset in range(place.offset, place.offset + size, shape.stride):
                yield self._pointer(self._element, self._index(offset, shape.stride)), self._element
            return
        is_component_known = not any(stride % shape.stride for _, stride in self._access.steps)
        for offset in range(place.offset, place.offset + size, shape.scalar_bytes):
            if is_component_known:
                element = self._index(offset, shape.stride)
                component = self._edit.constant(
                    self._edit.int_type(), offset % shape.stride // shape.scalar_bytes
                )
            else:
                unit = self._index(offset, shape.scalar_bytes)
                element = self._divide(unit, shape.components)
                mask = self._edit.constant(unit.type, shape.components - 1)
                component = self._new(Op.BitwiseAnd, unit.type, unit, mask)
            yield self._pointer(self._scalar, element, component), self._scalar

    def _pointer(self, pointee: Instruction, *indices: Instruction) -> Instruction:
        edit = self._edit
        type = edit.pointer_type(storage_of(self._kept), pointee)
        return self._new(
            Op.AccessChain, type, self._kept, edit.constant(edit.int_type(), 0), *indices
        )

    def _index(self, offset: int, unit: int) -> Instruction:
        """The access's address, counted in `unit` bytes."""
        edit, steps = self._edit, self._access.steps
        type = edit.int_type(max([32, *(width_of(index.type) for index, _ in steps)]))
        terms = []
        for index, stride in steps:
            if width_of(index.type) < width_of(type):
                index = self._new(Op.SConvert, type, index)
            if stride != unit:
                index = self._new(Op.IMul, type, index, edit.constant(type, stride // unit))
            terms.append(index)
        if offset // unit or not terms:
            terms.append(edit.constant(type, offset // unit))
        total = terms[0]
        for term in terms[1:]:
            total = self._new(Op.IAdd, type, total, term)
        return total

    def _divide(self, value: Instruction, by: int) -> Instruction:
        if by == 1:
            return value
        if by & (by - 1):
            return self._new(Op.UDiv, value.type, value, self._edit.constant(value.type, by))
        shift = self._edit.constant(value.type, by.bit_length() - 1)
        return self._new(Op.ShiftRightLogical, value.type, value, shift)

    def _join(self, chunks: list[Instruction], type: Instruction) -> Instruction:
        """Join chunks of one type, low bits first, into one scalar or vector."""
        if len(chunks) == 1:
            return self._cast(chunks[0], type)
        scalar, chunk = scalar_of(type), chunks[0].type
        chunk_bits = lanes_of(chunk) * width_of(chunk)
        if chunk_bits >= width_of(type):
            part = self._edit.vector_type(scalar, chunk_bits // width_of(type))
            return self._new(Op.CompositeConstruct, type, *(self._cast(p, part) for p in chunks))
        if type.op == Op.TypeVector:
            each = len(chunks) // lanes_of(type)
            components = [
                self._join(chunks[at : at + each], scalar) for at in range(0, len(chunks), each)
            ]
            return self._new(Op.CompositeConstruct, type, *components)
        if len(chunks) * lanes_of(chunk) > 4:  # No vector is that long: go by halves.
            half, word = len(chunks) // 2, self._edit.int_type(width_of(type) // 2)
            return self._join(
                [self._join(chunks[:half], word), self._join(chunks[half:], word)], type
            )
        vector = self._edit.vector_type(scalar_of(chunk), len(chunks) * lanes_of(chunk))
        return self._cast(self._new(Op.CompositeConstruct, vector, *chunks), type)

    def _split(self, value: Instruction, chunk: Instruction, count: int) -> list[Instruction]:
        """The reverse of `_join`."""
        if count == 1:
            return [self._cast(value, chunk)]
        if value.type.op != Op.TypeVector:
            word = self._edit.int_type(width_of(value.type) // 2)
            value = self._cast(value, self._edit.vector_type(word, 2))
        components = lanes_of(value.type)
        groups = min(count, components)
        part = self._edit.vector_type(scalar_of(value.type), components // groups)
        chunks = []
        for start in range(0, components, components // groups):
            if part.op == Op.TypeVector:
                chosen = range(start, start + components // groups)
                found = self._new(Op.VectorShuffle, part, value, value, *chosen)
            else:
                found = self._new(Op.CompositeExtract, part, value, start)
            chunks += self._split(found, chunk, count // groups)
        return chunks

    def _cast(self, value: Instruction, type: Instruction) -> Instruction:
        return value if value.type is type else self._new(Op.Bitcast, type, value)

    def _new(self, operation: int, type: Any, *operands: Any) -> Instruction:
        made = self._edit.operation(self._at, operation, type, *operands)
        if operation not in (Op.Load, Op.Store, Op.AccessChain):
            # Storage capabilities alone allow a narrow type only to be loaded and stored.
            for value in (made, *made.references()):
                if needed := missing_capability(value.type, self._edit.module):
                    self._edit.set_capability(needed)
        return made
