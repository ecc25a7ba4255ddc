"""Mesa 22.3 may index a local array with a later value of the index.

It works out each address once, lets a variable's values share a register when it sees no further
use of the old one, and only then reads that register at each access. So after `w[j]` and `j - 1`,
the next `w[j]` is `w[j - 1]` if the loop goes on with `j - 1`. An index that is made for one access
alone, just before it, is safe.
"""

from __future__ import annotations

from spvbuild.analysis.loops import Loops
from spvbuild.analysis.memory import chains_of
from spvbuild.ir import OUTSIDE, Editor, Function, Instruction, Module, Op, StorageClass
from spvbuild.ir.model import ACCESS_CHAINS
from spvbuild.ir.operations import UMIN
from spvbuild.ir.types import storage_of, width_of
from spvbuild.unit import Unit

_LOCAL = (StorageClass.Function, StorageClass.Private)
_INDEX_ARITHMETIC = (Op.IAdd, Op.ISub, Op.IMul, Op.UDiv, Op.UMod)
_LARGEST = (1 << 31) - 1


def at_risk(module: Module) -> list[tuple[Instruction, Instruction]]:
    """Each access to a local variable with an index that varies, and its pointer."""
    return [pair for function in module.bodies() for pair in _at_risk_in(function)]


def _at_risk_in(function: Function) -> list[tuple[Instruction, Instruction]]:
    def indices(pointer: Instruction) -> list[Instruction]:
        return [index for chain in chains_of(pointer) for index in chain.operands[1:]]

    found = [
        (access, pointer)
        for access in function.instructions()
        if access.op not in ACCESS_CHAINS and access.op != Op.Phi
        for pointer in dict.fromkeys(access.references())
        if pointer.op in ACCESS_CHAINS
        if storage_of(pointer) in _LOCAL and any(map(_varies, indices(pointer)))
    ]
    constant = _constant_once_unrolled(function) if found else set()
    return [
        (access, pointer)
        for access, pointer in found
        if any(_varies(index) and index not in constant for index in indices(pointer))
    ]


def _constant_once_unrolled(function: Function) -> set[Instruction]:
    """The driver unrolls a loop only when it has unrolled every loop inside it."""
    loops = Loops(function)
    rolled = {outer for loop in loops if not loops.is_unrolled(loop) for outer in loop.outwards()}
    counters = (loops.counter(loop) for loop in loops if loop not in rolled)
    pending = [counter.induction.phi for counter in counters if counter]
    found = set(pending)
    for value in pending:
        for user in value.users:
            is_new = user.op in _INDEX_ARITHMETIC and user not in found
            if is_new and all(each in found or not _varies(each) for each in user.operands):
                found.add(user)
                pending.append(user)
    return found


def run(unit: Unit) -> None:
    edit = unit.edit
    for number, (access, pointer) in enumerate(at_risk(unit.module), 1):
        chains = chains_of(pointer)
        base = chains[-1].operands[0]
        for chain in reversed(chains):
            indices = [_own(index, number, access, edit) for index in chain.operands[1:]]
            copy = edit.copy(chain, before=access)
            edit.set_operands(copy, [base, *indices])
            base = copy
        edit.substitute(access, pointer, base)


def _varies(index: Instruction) -> bool:
    return index.block is not OUTSIDE


def _own(index: Instruction, number: int, access: Instruction, edit: Editor) -> Instruction:
    """The same index, in a form that the driver can merge with no other value.

    Each access has its own limit, and the mask keeps that apart from a minimum in the source.
    """
    if not _varies(index):
        return index
    u32 = edit.int_type()
    if width_of(index.type) != 32:
        index = edit.insert(access, Op.UConvert, u32, index)
    masked = edit.insert(access, Op.BitwiseAnd, u32, index, edit.constant(u32, _LARGEST))
    return edit.operation(access, UMIN, u32, masked, edit.constant(u32, _LARGEST - number))
