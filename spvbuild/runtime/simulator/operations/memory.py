"""Variables, pointers, loads and stores. A pointer exists only while a module is lowered."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from spvbuild.analysis import layouts
from spvbuild.analysis.effects import is_volatile
from spvbuild.analysis.memory import binding_of, final_uses
from spvbuild.ir import OUTSIDE, Decoration, Instruction, Op, StorageClass
from spvbuild.ir.grammar import enum_name
from spvbuild.ir.model import ACCESS_CHAINS
from spvbuild.ir.types import pointee_of, storage_of
from spvbuild.runtime.simulator.batch import GROUP, LANE, built_ins
from spvbuild.runtime.simulator.builder import Builder, Value, rule, scalars
from spvbuild.runtime.simulator.elements import check_resource, resource_at
from spvbuild.runtime.simulator.machine import Register
from spvbuild.runtime.simulator.memory import Index, Load, Place, Region, Store
from spvbuild.runtime.simulator.operations.composites import part_at
from spvbuild.runtime.simulator.pointers import (
    Fixed,
    Handle,
    Pointer,
    element,
    length_of,
    measure,
    member,
    offsets_in,
)
from spvbuild.runtime.simulator.reports import Unsupported

_BOUND = {StorageClass.StorageBuffer, StorageClass.Uniform, StorageClass.PushConstant}
_BOUND |= {StorageClass.UniformConstant}
_OWN = {StorageClass.Workgroup, StorageClass.Private, StorageClass.Function}


class Regions:
    def __init__(self, build: Builder) -> None:
        self._build, self._built_ins = build, built_ins(build.shape)
        self._bound: dict[Any, Region] = {}

    def declare(self, variable: Instruction) -> Pointer | Fixed:
        storage, indices = storage_of(variable), list[Index]()
        if storage in _BOUND:
            binding = binding_of(variable)
            region = self._bound.setdefault(binding, Region("bound", binding))
        elif storage in _OWN:
            region = self._own(variable)
            owner = {"shared": GROUP, "local": LANE}.get(region.kind)
            indices += [Index(owner, region.nbytes)] if owner else []
        elif built_in := variable.decoration(Decoration.BuiltIn):
            if built_in[0] not in self._built_ins:
                raise Unsupported(f"the built-in {enum_name('BuiltIn', built_in[0])}")
            return Fixed(self._built_ins[built_in[0]])
        else:
            raise Unsupported(f"the storage class {enum_name('StorageClass', storage)}")
        place = Place(region, variable, (), tuple(indices))
        if storage == StorageClass.UniformConstant:
            return Fixed(Handle(place))
        pointer = Pointer(place, layouts.Place(pointee_of(variable)))
        if variable.operands[1:] and region.initial is None:
            store(self._build, pointer, self._build.values[variable.operands[1]])
        return pointer

    def _own(self, variable: Instruction) -> Region:
        build, type = self._build, pointee_of(variable)
        is_shared = storage_of(variable) == StorageClass.Workgroup
        if is_shared and type.is_decorated(Decoration.Block):
            raise Unsupported("shared memory with an explicit layout")
        region = Region("shared" if is_shared else "local", nbytes=measure(build, type)[0])
        initial = variable.operands[1:]
        readers = (Op.Load, Op.EntryPoint)
        writes = [user for user, _ in final_uses(variable) if user.op not in readers]
        if not initial and _is_constant_store(writes, variable):
            initial, writes = [writes[0].operands[1]], []  # glslang's way to index a table.
        # Each call of a function sets its variables again.
        callers = [] if variable.block is OUTSIDE else variable.block.function.users
        if initial and not (writes and any(user.op == Op.FunctionCall for user in callers)):
            region.kind = region.kind if writes else "constant"
            region.initial = np.zeros(region.nbytes, np.uint8)
            offsets = offsets_in(build, Pointer(Place(region, variable), layouts.Place(type)))
            for offset, scalar in zip(offsets, scalars(build.values[initial[0]]), strict=True):
                region.initial[offset:][: scalar.dtype.itemsize].view(scalar.dtype)[:] = (
                    scalar.known
                )
        return region


def _is_constant_store(writes: list[Instruction], variable: Instruction) -> bool:
    if variable.block is OUTSIDE or len(writes) != 1 or writes[0].op != Op.Store:
        return False
    target, value = writes[0].operands[:2]
    return target is variable and value.op == Op.ConstantComposite


@rule(*ACCESS_CHAINS)
def _chain(build: Builder, pointer: Any, *indices: Register) -> Pointer | Fixed:
    for index, operand in zip(indices, build.at.operands[1:], strict=True):
        is_signed = bool(operand.type.operands[1])
        if not isinstance(pointer, Fixed):
            pointer = element(build, pointer, index, is_signed)
        elif isinstance(pointer.value, Handle):
            pointer = Fixed(Handle(resource_at(build, pointer.value.place, index, is_signed)))
        elif index.known is not None and build.number(index) < len(pointer.value):
            pointer = Fixed(pointer.value[build.number(index)])
        else:
            pointer = Fixed(part_at(build, pointer.value, index))
    return pointer  # type: ignore[no-any-return]


@rule(Op.ArrayLength)
def _array_length(build: Builder, block: Pointer, last: int) -> Register:
    check_resource(build, block.place)
    length = length_of(build, member(build, block, last))
    (dtype,) = build.dtypes()
    return build.compute(lambda count: count.astype(dtype), [length], [dtype])[0]


def _by_size(
    build: Builder, pointer: Pointer, value: Value
) -> Iterator[tuple[int, list[int], list[Register]]]:
    """The value's scalars of each size, with their offsets in that unit."""
    found = defaultdict(list)
    for offset, register in zip(offsets_in(build, pointer), scalars(value), strict=True):
        size = register.dtype.itemsize
        found[size].append((offset // size, register))
    for size, pairs in found.items():
        yield size, [offset for offset, _ in pairs], [register for _, register in pairs]


def _is_volatile(access: Instruction) -> bool:
    return access.op in (Op.Load, Op.Store) and is_volatile(access)


@rule(Op.Load)
def load(build: Builder, pointer: Pointer | Fixed, *_: Any) -> Value:
    if isinstance(pointer, Fixed):
        if isinstance(pointer.value, Handle):
            check_resource(build, pointer.value.place)
        return pointer.value
    at, place, value = build.at, pointer.place, build.filled(pointer.layout.type, Register)
    for size, offsets, outputs in _by_size(build, pointer, value):
        build.add(Load(at, place.registers(), outputs, place, size, offsets, _is_volatile(at)))
    return value


@rule(Op.Store)
def store(build: Builder, pointer: Pointer, value: Value, *_: Any) -> None:
    at, place = build.at, pointer.place
    if place.region.kind != "constant":
        place.region.is_written = True
        for size, offsets, values in _by_size(build, pointer, value):
            inputs = [*values, *place.registers()]
            build.add(Store(at, inputs, [], place, size, offsets, _is_volatile(at)))


@rule(Op.CopyMemory)
def _copy(build: Builder, target: Pointer, source: Pointer, *_: Any) -> None:
    store(build, target, load(build, source))
