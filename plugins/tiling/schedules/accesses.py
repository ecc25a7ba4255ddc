"""How a kernel's accesses move through memory, between items and between iterations."""

from __future__ import annotations

from collections.abc import Iterable

from spvbuild.analysis import memory
from spvbuild.analysis.affine import ZERO, Form
from spvbuild.analysis.launch.expressions import assumed_by
from spvbuild.analysis.launch.inputs import length_value
from spvbuild.analysis.launch.polynomials import Number, tree_of
from spvbuild.ir import Instruction, Op
from spvbuild.ir.types import NUMBERS, bits_of, lanes_of, length_of, pointee_of, scalar_of, width_of
from spvbuild_plugins.tiling.emit.sizes import Size
from spvbuild_plugins.tiling.form.kernel import MAX_SLICE, Axis, Kernel, Loop

MAX_CONTIGUOUS_BYTES = 16
"""Accesses that are no further apart use most of each sector."""


def binding_of(access: Instruction) -> tuple[int, int] | None:
    return memory.binding_of(memory.root_of(access.operands[0]))


def buffer_accesses(steps: Iterable[Instruction]) -> list[Instruction]:
    """The loads and stores of buffers among the steps."""
    return [step for step in steps if step.op in (Op.Load, Op.Store) and binding_of(step)]


def number_loads(kernel: Kernel, steps: Iterable[Instruction]) -> list[Instruction]:
    """The loads of scalars and vectors from buffers that the kernel does not write."""
    loads = (each for each in buffer_accesses(steps) if each in kernel.loads)
    return [load for load in loads if scalar_of(load.type).op in NUMBERS]


def array_length(variable: Instruction, path: list[Instruction]) -> Size | None:
    """The length of the buffer's member that the path starts with, if that is an array."""
    member = bits_of(path[0]) or 0
    array = pointee_of(variable).operands[member]
    length = length_value(variable, member) if array.op == Op.TypeRuntimeArray else length_of(array)
    return None if length is None or array.op == Op.TypeStruct else Size(length)


def bytes_of(type: Instruction) -> int:
    """The size of a scalar or a vector; for other types, an estimate."""
    if scalar_of(type).op in (*NUMBERS, Op.TypeBool):
        return lanes_of(type) * max(width_of(type) // 8, 1)
    if type.op == Op.TypeStruct:
        return sum(map(bytes_of, type.operands))
    count = type.operands[1]
    return bytes_of(type.operands[0]) * (count if isinstance(count, int) else bits_of(count) or 64)


def registers_of(values: Iterable[Instruction]) -> int:
    return sum(-(-bytes_of(value.type) // 4) for value in values)


def coefficient(kernel: Kernel, access: Instruction, variable: Instruction) -> Form | None:
    """The bytes that the access moves when an id or a counter grows by 1, if that is fixed."""
    form, bit = kernel.forms.of_address(access.operands[0]), kernel.own_bit(variable)
    if any(kernel.bits_of(atom) & bit for atom in form.atoms() if atom is not variable):
        return None
    return form.coefficient(variable)


def is_contiguous(kernel: Kernel, access: Instruction, variable: Instruction | None) -> bool:
    """Whether consecutive values of an id or a counter give neighbouring addresses."""
    found = coefficient(kernel, access, variable) if variable else None
    reach = max(MAX_CONTIGUOUS_BYTES, bytes_of(pointee_of(access.operands[0])))
    return found is not None and 0 < abs(found.constant or 0) <= reach


def axes_by_contiguity(kernel: Kernel) -> list[Axis]:
    """The axis along which neighbouring invocations should lie comes first. Stores count most."""
    accesses = buffer_accesses(kernel.top.steps())

    def merit(axis: Axis) -> tuple[int, int]:
        near = [access for access in accesses if is_contiguous(kernel, access, axis.id)]
        return sum(access.op == Op.Store for access in near), len(near)

    first = max(kernel.axes, key=merit)
    return [first, *(axis for axis in kernel.axes if axis is not first)]


def sliding_sign(kernel: Kernel, load: Instruction, axis: Axis, loop: Loop) -> int:
    """1 if the load depends on the id and the counter only through their sum; -1 for their
    difference; and otherwise 0. A convolution's `image[x + k]` slides so, clamped or not."""
    both = axis.bit | loop.bit

    def slides(value: Instruction, sign: int, known: dict[Instruction, bool]) -> bool:
        if not kernel.bits_of(value) & both or value in known:
            return known.get(value, True)
        known[value], parts = False, value.references()
        if value.type.op == Op.TypeInt and width_of(value.type) > 32:
            return False
        if value.type.op == Op.TypeInt and (form := kernel.forms.of(value)).atoms() != [value]:
            by_id, by_counter = (form.coefficient(each) for each in (axis.id, loop.counter))  # type: ignore[arg-type]
            if by_id is None or by_counter is None or by_id.plus(by_counter, -sign) != ZERO:
                return False
            parts = [atom for atom in form.atoms() if atom not in (axis.id, loop.counter)]
        elif value.op in (Op.Phi, Op.FunctionParameter) or value in kernel.pinned:
            return False
        known[value] = len(known) < MAX_SLICE and all(slides(part, sign, known) for part in parts)
        return known[value]

    is_of_both = loop.counter and kernel.bits_of(load) & both == both
    return next((sign for sign in (1, -1) if is_of_both and slides(load, sign, {})), 0)


def launch_size(kernel: Kernel, value: Instruction | None) -> tuple[Size, Size] | None:
    """An unsigned value as the host sees it, with the condition under which that is exact."""
    number = kernel.launch.of(value, is_signed=False) if value else None
    return None if number is None else _as_sizes(number)


def alignment(kernel: Kernel, access: Instruction, variable: Instruction, nbytes: int) -> Size:
    """The condition under which the address is a multiple of `nbytes` where the variable is 0."""
    found = Size(1)
    for monomial, factor in kernel.forms.of_address(access.operands[0]).terms.items():
        if variable not in monomial and factor % nbytes:
            known: Number = factor
            for number in map(kernel.launch.of, monomial):
                known = known if number is None else known * number
            size, is_exact = _as_sizes(known)
            found = found & is_exact & size.is_multiple_of(nbytes)
    return found


def _as_sizes(number: Number) -> tuple[Size, Size]:
    return Size(tree_of(number)), Size(assumed_by(number))
