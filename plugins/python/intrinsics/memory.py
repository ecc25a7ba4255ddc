"""Shared and local arrays, barriers and atomics."""

from __future__ import annotations

import math
import operator
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from spvbuild import lang
from spvbuild.analysis.specialized import by_default, expression_of
from spvbuild.artifact.checks import MOST_ELEMENTS
from spvbuild.artifact.conditions import render, values_in
from spvbuild.ir import Capability, Instruction, Op, StorageClass
from spvbuild.ir.names import MemorySemantics, Scope
from spvbuild.ir.types import bits_of
from spvbuild_plugins.python.errors import Refusal
from spvbuild_plugins.python.intrinsics.table import stands_for
from spvbuild_plugins.python.library import arrays, primitives
from spvbuild_plugins.python.model import access
from spvbuild_plugins.python.model.convert import as_stored, bitcast
from spvbuild_plugins.python.model.types import Type, element_of, size_of
from spvbuild_plugins.python.model.uniformity import Meeting
from spvbuild_plugins.python.model.values import Number, describe
from spvbuild_plugins.python.model.views import View, indexed, integer, times
from spvbuild_plugins.python.syntax.walker import Walker

MOST_LOCAL_BYTES = 64 << 10
"""For each invocation. Drivers crash, and do not refuse, when they run out."""
_SIZE_ARITHMETIC = {Op.IAdd: operator.add, Op.ISub: operator.sub, Op.IMul: operator.mul}
_ORDER = MemorySemantics.AcquireRelease | MemorySemantics.WorkgroupMemory
_INTEGER_ATOMICS = {"add": "IAdd", "and": "And", "or": "Or", "xor": "Xor", "exchange": "Exchange"}


@stands_for(lang.shared)
def _shared(w: Walker, element: Any, shape: Any, align: Any = None) -> View:
    w.invocations.require_workgroup("spv.shared")
    if align is not None and (type(align) is not int or align < 1 or align & align - 1):
        raise Refusal(f"align is a power of two, in bytes, not {describe(align)}")
    return _new_array(w, StorageClass.Workgroup, element, shape, align or 1)


@stands_for(lang.local)
def _local(w: Walker, element: Any, shape: Any) -> View:
    return _new_array(w, StorageClass.Function, element, shape, 1)


def _new_array(w: Walker, space: int, type: Any, shape: Any, align: int) -> View:
    if (element := element_of(type, w.choices.types)) is None:
        raise Refusal(f"the type comes first, as in (f32, 64), not {describe(type)}")
    lengths = tuple(_length(w, each) for each in (shape if isinstance(shape, tuple) else [shape]))
    count = reduce(partial(times, w), lengths, 1)
    sizes = [expression_of(_specialized(w, w.emit.index(each).ir)) for each in lengths]
    if None in sizes:
        raise Refusal("this length is too long an expression; pass it as a Const[int] of its own")
    for size in sizes:
        _limit(w, f"the length {render(size)}", size, MOST_ELEMENTS)
    nbytes = ("*", size_of(element), *sizes)
    if space == StorageClass.Function:
        count_local(w, nbytes)
    else:
        _limit(w, "the bytes of a shared array", nbytes, MOST_ELEMENTS)
    if isinstance(count, int):
        count += -count % (align // math.gcd(align, size_of(element)))
    if not lengths:
        raise Refusal("an array needs an axis; for one element, give the shape 1")
    array = access.new_array(w, space, element, lengths, _specialized(w, w.emit.index(count).ir))
    if array.storage.length != count:
        array.storage.length = None
    return array


def count_local(w: Walker, nbytes: Any) -> None:
    w.memory.local_bytes.append(nbytes)
    _limit(w, "the bytes of local arrays", ("+", *w.memory.local_bytes), MOST_LOCAL_BYTES)


def _limit(w: Walker, what: str, size: Any, most: int) -> None:
    if any(values_in(size)):  # Then the loader sees to it.
        w.findings.sizes[what, size, most] = None
    elif (found := by_default(size)) > most:
        raise Refusal(
            f"{what}, {found:,}, are past the limit of {most:,}; pass a buffer to work in"
        )


def _length(w: Walker, value: Any) -> Any:
    """An int, or a `Number` that specialization decides."""
    value = integer(value, "a length")
    if isinstance(value, Number):
        made = _specialized(w, value.ir)
        value = Number(made, value.type) if bits_of(made) is None else bits_of(made)
    if (isinstance(value, int) and value > 0) or (
        isinstance(value, Number) and value.type.bits == 32
    ):
        return value
    raise Refusal(f"a length is a positive constant or a Const[int], not {describe(value)}")


def _specialized(w: Walker, value: Instruction) -> Instruction:
    edit = w.emit.edit
    if value.op in (Op.Constant, Op.SpecConstant, Op.SpecConstantOp):
        return value
    if value.op not in _SIZE_ARITHMETIC:
        raise Refusal(
            "a length must be known before the launch: a constant, or a Const[int] parameter,"
            " with only + - and *"
        )
    a, b = (_specialized(w, operand) for operand in value.operands)
    if a.op == b.op == Op.Constant:
        return edit.constant(value.type, _SIZE_ARITHMETIC[value.op](bits_of(a), bits_of(b)))
    return edit.declare(Op.SpecConstantOp, value.type, value.op, a, b)


@stands_for(lang.unchecked)
def _unchecked(w: Walker, array: Any) -> View:
    if isinstance(array, tuple | list | np.ndarray):
        array = access.table(w, array, "")
    if not isinstance(array, View):
        raise Refusal(f"unchecked takes an array, as in spv.unchecked(a)[i], not {describe(array)}")
    return replace(array, is_checked=False)


@stands_for(lang.barrier)
def _barrier(w: Walker) -> None:
    w.invocations.require_workgroup("spv.barrier")
    group, order = w.emit.word(Scope.Workgroup), w.emit.word(_ORDER)
    made = w.emit.new(Op.ControlBarrier, None, group, group, order)
    w.uniformity.require(Meeting(made, "this barrier", False, w.places()))


def _place(w: Walker, array: Any, index: Any, name: str) -> tuple[View, Type]:
    if not isinstance(array, View):
        raise Refusal(f"{name} takes an array and an index, as in spv.{name}(a, i, 1)")
    place = indexed(w, array, index)
    type = place.element
    if place.storage.space not in (StorageClass.StorageBuffer, StorageClass.Workgroup):
        raise Refusal(f"{name} is for a parameter or spv.shared, which other invocations can see")
    if not access.is_number(place) or type.lanes > 1:  # type: ignore[union-attr]
        raise Refusal(f"{name} works on one scalar; give an index for each axis and lane")
    assert isinstance(type, Type)
    if type.bits < 32 or type.is_bf16 or place.held:
        raise Refusal(f"{name} works on 32 and 64 bits, not on {type}; widen the array")
    return place, type


def _atomic(w: Walker, op: int, place: View, *values: Number) -> Number:
    emit = w.emit
    type = place.storage.lane_type(place.element)  # type: ignore[arg-type]
    if type.bits == 64 and type.kind != "f":
        emit.edit.set_capability(Capability.Int64Atomics)
    scope = emit.word(Scope.Device if place.storage.is_buffer else Scope.Workgroup)
    relaxed = [emit.word(0)] * (2 if op == Op.AtomicCompareExchange else 1)
    operands = [bitcast(w, value, type) for value in values]
    old = emit.op(op, type, access.pointer(w, place), scope, *relaxed, *operands)
    w.uniformity.varies(old)
    return old


def _is_kept_as_bits(w: Walker, place: View) -> bool:
    """If it is not, this walk is wasted, and the next will have it so."""
    if not place.storage.floats_are_bits:
        w.findings.need_bits.add(place.storage.key)
    return place.storage.floats_are_bits


def _update(what: str) -> None:
    name = f"atomic_{what}"

    @stands_for(getattr(lang, name))
    def update(w: Walker, array: Any, index: Any, value: Any) -> Any:
        place, type = _place(w, array, index, name)
        value = as_stored(w, value, type, place.storage.name)
        if type.kind != "f":
            signed = f"{'S' if type.kind == 'i' else 'U'}{what.title()}"
            return _atomic(
                w, getattr(Op, f"Atomic{_INTEGER_ATOMICS.get(what, signed)}"), place, value
            )
        if what in ("and", "or", "xor"):
            raise Refusal(f"{name} takes integers, not {type}; use the array's .view(u32)")
        if what == "add" and not place.storage.floats_are_bits:
            return _native_add(w, place, value)
        if not _is_kept_as_bits(w, place):
            return value
        if what == "exchange":
            return bitcast(w, _atomic(w, Op.AtomicExchange, place, value), type)
        combine = {"add": np.add, "min": np.minimum, "max": np.maximum}[what]
        return w.call(arrays.update_float, place, value, combine)


def _native_add(w: Walker, place: View, value: Number) -> Number:
    bits, memory = value.type.bits, "Buffer" if place.storage.is_buffer else "Shared"
    w.findings.float_adds[f"shader{memory}Float{bits}AtomicAdd", place.storage.key] = None
    w.emit.edit.set_capability(getattr(Capability, f"AtomicFloat{bits}AddEXT"))
    w.emit.edit.set_extension("SPV_EXT_shader_atomic_float_add")
    return _atomic(w, Op.AtomicFAddEXT, place, value)


@stands_for(lang.atomic_compare_exchange)
def _compare_exchange(w: Walker, array: Any, index: Any, expected: Any, value: Any) -> Any:
    place, type = _place(w, array, index, "atomic_compare_exchange")
    expected, value = (as_stored(w, each, type, place.storage.name) for each in (expected, value))
    if type.kind == "f" and not _is_kept_as_bits(w, place):
        return value
    return bitcast(w, _exchange_bits(w, place, expected, value), type)


@stands_for(primitives.compare_exchange_bits)
def _exchange_bits(w: Walker, place: View, expected: Number, value: Number) -> Number:
    return _atomic(w, Op.AtomicCompareExchange, place, value, expected)


@stands_for(primitives.atomic_bits)
def _atomic_bits(w: Walker, place: View) -> Number:
    return _atomic(w, Op.AtomicLoad, place)


for _what in (*_INTEGER_ATOMICS, "min", "max"):
    _update(_what)
