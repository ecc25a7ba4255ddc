"""How a kernel's accesses move through memory, between items and between iterations."""

from __future__ import annotations

from collections.abc import Iterable

from spvbuild.analysis.affine import ZERO, AffineForm
from spvbuild.analysis.launch.expressions import assumed_by
from spvbuild.analysis.launch.inputs import length_value
from spvbuild.analysis.launch.polynomials import Number, to_expression
from spvbuild.ir import Instruction, Op
from spvbuild.ir.types import NUMBERS, bits_of, lanes_of, length_of, pointee_of, scalar_of, width_of
from spvbuild_plugins.tiling.emit.sizes import Size
from spvbuild_plugins.tiling.form.kernel import MAX_SLICE, Axis, Kernel, Loop
from spvbuild_plugins.tiling.form.scratch import binding_of

MAX_CONTIGUOUS_BYTES = 16
"""Accesses that are no further apart use most of each sector."""


def buffer_accesses(insts: Iterable[Instruction]) -> list[Instruction]:
    """The loads and stores of buffers among the instructions."""
    return [inst for inst in insts if inst.op in (Op.Load, Op.Store) and binding_of(inst)]


def numeric_loads(kernel: Kernel, insts: Iterable[Instruction]) -> list[Instruction]:
    """The loads of scalars and vectors from buffers that the kernel does not write."""
    loads = (each for each in buffer_accesses(insts) if each in kernel.loads)
    return [load for load in loads if scalar_of(load.type).op in NUMBERS]


def accessed_bytes(access: Instruction) -> int:
    """The size of what a load or a store transfers."""
    return bytes_of(pointee_of(access.operands[0]))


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
    """The number of 32-bit registers that the values take."""
    return sum(-(-bytes_of(value.type) // 4) for value in values)


def coefficient(kernel: Kernel, access: Instruction, variable: Instruction) -> AffineForm | None:
    """The bytes that the access moves when an id or a counter grows by 1, if that is fixed."""
    form, bit = kernel.forms.of_address(access.operands[0]), kernel.own_bit(variable)
    if any(kernel.deps(atom) & bit for atom in form.atoms() if atom is not variable):
        return None
    return form.coefficient(variable)


def is_contiguous(kernel: Kernel, access: Instruction, variable: Instruction | None) -> bool:
    """Whether consecutive values of an id or a counter give neighbouring addresses."""
    found = coefficient(kernel, access, variable) if variable else None
    reach = max(MAX_CONTIGUOUS_BYTES, accessed_bytes(access))
    return found is not None and 0 < abs(found.constant or 0) <= reach


def axes_by_contiguity(kernel: Kernel) -> list[Axis]:
    """The kernel's axes, led by the one with the most contiguous stores, and then accesses."""
    accesses = buffer_accesses(kernel.top.insts())

    def merit(axis: Axis) -> tuple[int, int]:
        near = [access for access in accesses if is_contiguous(kernel, access, axis.id)]
        return sum(access.op == Op.Store for access in near), len(near)

    first = max(kernel.axes, key=merit)
    return [first, *(axis for axis in kernel.axes if axis is not first)]


def sliding_sign(kernel: Kernel, load: Instruction, axis: Axis, loop: Loop) -> int:
    """The sign with which a load slides: 1 for `id + counter`, -1 for `id - counter`, or else 0.

    A convolution's `image[x + k]` is such a sliding window, whether or not it is clamped.
    """
    both = axis.bit | loop.bit

    def slides(value: Instruction, sign: int, known: dict[Instruction, bool]) -> bool:
        if not kernel.deps(value) & both or value in known:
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

    is_of_both = loop.counter and kernel.deps(load) & both == both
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
    return Size(to_expression(number)), Size(assumed_by(number))
