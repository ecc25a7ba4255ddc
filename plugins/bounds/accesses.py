"""Finds every access, and what must hold for it to be in bounds."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from enum import Enum
from functools import partial

from spvbuild.analysis.memory import INDEXES_OR_COPIES, root_of
from spvbuild.analysis.reflection import path_name
from spvbuild.ir import Capability, Function, Instruction, Op, StorageClass
from spvbuild.ir.cfg import reachable_blocks
from spvbuild.ir.grammar import FORMS, opcodes_in
from spvbuild.ir.intrinsics import LIMIT, REQUIRE, intrinsic_of
from spvbuild.ir.model import ACCESS_CHAINS
from spvbuild.ir.types import bits_of, part_of, pointee_of, steps_of, storage_of, width_of
from spvbuild.plugin import BuildError, Unit
from spvbuild_plugins.bounds import matrices, texels

_DEREFERENCES = opcodes_in("Atomic") | {
    Op.Load,
    Op.Store,
    Op.CopyMemory,
    Op.ArrayLength,
    Op.ExtInst,
}
_DEREFERENCES |= matrices.TRANSFERS
_DYNAMIC_LANES = (Op.VectorExtractDynamic, Op.VectorInsertDynamic)
_COMPARE_POINTERS = {Op.PtrEqual, Op.PtrNotEqual, Op.PtrDiff}
_MAKE_POINTERS = INDEXES_OR_COPIES | {Op.Variable, Op.ImageTexelPointer}
_UNCHECKABLE = opcodes_in("Memory") - _DEREFERENCES - _MAKE_POINTERS - _COMPARE_POINTERS
_UNCHECKABLE |= {Op.CooperativeMatrixLoadNV, Op.CooperativeMatrixStoreNV}


class Verdict(Enum):
    BUILD = "proved"
    LAUNCH = "proved at launch"
    GUARDED = "guarded"


@dataclass
class Check:
    """`index` must be below `length`, as unsigned integers of one width."""

    index: Instruction
    length: Instruction
    array: str
    operand: Instruction | None = None
    """The index as an access chain has it, where it can be clamped."""
    chain: Instruction | None = None
    is_signed: bool = False
    verdict: Verdict = Verdict.GUARDED
    part: str = ""
    """The axis or slice that a front end marked."""

    @property
    def unconverted_length(self) -> Instruction:
        """The length before it was brought to the index's width."""
        return self.length.operands[0] if self.length.op == Op.UConvert else self.length


@dataclass
class Access:
    instruction: Instruction
    checks: list[Check] = field(default_factory=list)
    can_be_guarded: bool = True
    """Not where a pointer is only passed on, as nothing says whether it will be used."""


def unsafe(unit: Unit, at: Instruction, what: str) -> BuildError:
    return BuildError(
        f"{at.line or unit.name}: {what} cannot be kept in bounds. To build it unchecked, set"
        f' bounds = "off" under [tool.spvbuild.kernels."{unit.name}"]'
    )


def find_accesses(function: Function, unit: Unit) -> list[Access]:
    """Each that can be guarded comes after those that dominate it."""
    finder = _Finder(unit)
    instructions = [i for block in reachable_blocks(function) for i in block.instructions()]
    # A phi may take a pointer that is made further down.
    for instruction in sorted(instructions, key=lambda found: found.op == Op.Phi):
        finder.visit(instruction)
    return finder.accesses


def _limits(index: Instruction) -> list[Instruction]:
    """Innermost first."""
    found: list[Instruction] = []
    while intrinsic_of(index) == LIMIT:
        found.insert(0, index)
        index = index.operands[2]
    return found


class _Finder:
    def __init__(self, unit: Unit) -> None:
        self._unit, self._edit = unit, unit.edit
        self.accesses: list[Access] = []
        self._of_pointer: dict[Instruction, tuple[list[Check], list[int | None]]] = {}
        self._of_handle: dict[Instruction, list[Check]] = {}

    def visit(self, instruction: Instruction) -> None:
        op = instruction.op
        if op in _UNCHECKABLE:
            raise unsafe(self._unit, instruction, f"Op{FORMS[op].name}")
        if op in _COMPARE_POINTERS:
            return
        if op in ACCESS_CHAINS:
            self._of_pointer[instruction] = self._follow(instruction)
            return
        if intrinsic_of(instruction) == REQUIRE:
            self.accesses.append(Access(instruction, [self._marked(instruction, instruction)]))
            return
        operands = instruction.references()
        pointers = [operand for operand in operands if operand.type.op == Op.TypePointer]
        if op in _DEREFERENCES and any(
            storage_of(pointer) == StorageClass.PhysicalStorageBuffer for pointer in pointers
        ):
            raise unsafe(self._unit, instruction, "an access through a buffer's address")
        checks, path = self._through(pointers)
        if op in (Op.CopyObject, Op.ImageTexelPointer) and pointers:
            self._of_pointer[instruction] = (checks + self._texel_checks(instruction), path)
            return
        if op in _DYNAMIC_LANES:
            vector = operands[0]
            checks = [
                self._check(instruction, operands[-1], vector.type.operands[1], vector.name or "")
            ]
        elif op in matrices.TRANSFERS and not intrinsic_of(pointers[0].operands[-1]):
            if not checks or checks[-1].chain is not pointers[0]:
                raise unsafe(self._unit, instruction, "a matrix that is not in an array")
            extents = matrices.extents(instruction, checks[-1].index, self._edit)
            checks += [Check(index, checks[-1].length, checks[-1].array) for index in extents]
        elif op == Op.Load and instruction.type.op in texels.HANDLES:
            self._of_handle[instruction] = checks
        elif handles := [
            check for operand in operands for check in self._of_handle.get(operand, ())
        ]:
            if instruction.type.op in texels.HANDLES:
                self._of_handle[instruction] = handles
            else:  # What comes of a wrong element's handle must be dropped too.
                checks += [
                    Check(c.index, c.length, c.array, is_signed=c.is_signed) for c in handles
                ]
        if checks := checks + self._texel_checks(instruction):
            can_be_guarded = not pointers or op in _DEREFERENCES
            self.accesses.append(Access(instruction, checks, can_be_guarded))

    def _through(self, pointers: list[Instruction]) -> tuple[list[Check], list[int | None]]:
        found = [self._of_pointer.get(pointer, ([], [])) for pointer in pointers]
        return [replace(c) for checks, _ in found for c in checks], found[0][1] if found else []

    def _follow(self, chain: Instruction) -> tuple[list[Check], list[int | None]]:
        base = chain.operands[0]
        checks, path = self._of_pointer.get(base, ([], []))
        checks, path, root = list(checks), list(path), root_of(base)
        for position, (type, index) in enumerate(steps_of(chain)):
            bits = bits_of(index)
            is_plain_lane = type.op in (Op.TypeVector, Op.TypeMatrix) and bits is not None
            if intrinsic_of(index):
                limits = [self._marked(chain, mark) for mark in _limits(index)]
                checks += [replace(check, operand=index, chain=chain) for check in limits]
            elif type.op != Op.TypeStruct and not (
                is_plain_lane and (bits or 0) < type.operands[1]
            ):
                name = path_name(root, path) if root.op == Op.Variable else ""
                check = self._check(chain, index, self._length(chain, position, type), name)
                check.operand, check.chain = index, chain
                checks.append(check)
            path.append(bits)
        return checks, path

    def _marked(self, at: Instruction, mark: Instruction) -> Check:
        index, length, array, part = mark.operands[-4:]
        return replace(self._check(at, index, length, array.operands[0]), part=part.operands[0])

    def _length(self, chain: Instruction, position: int, type: Instruction) -> Instruction | int:
        if type.op in (Op.TypeVector, Op.TypeMatrix, Op.TypeVectorIdEXT, Op.TypeArray):
            return type.operands[1]  # type: ignore[no-any-return]
        if type.op == Op.TypeCooperativeMatrixKHR:
            return self._new(chain, Op.CooperativeMatrixLengthKHR, self._edit.int_type(), type)
        # A runtime array is measured through the block that it ends.
        pointer, indices = chain.operands[0], chain.operands[1 : position + 1]
        while not indices and pointer.op in INDEXES_OR_COPIES:
            pointer, *indices = pointer.operands
        if type.op != Op.TypeRuntimeArray or not indices:
            raise unsafe(self._unit, chain, "an index into an array of unknown length")
        if outer := indices[:-1]:
            block = pointee_of(pointer)
            for index in outer:
                block = part_of(block, bits_of(index) or 0)
            type = self._edit.pointer_type(storage_of(pointer), block)
            pointer = self._new(chain, Op.AccessChain, type, pointer, *outer)
        return self._new(
            chain, Op.ArrayLength, self._edit.int_type(), pointer, bits_of(indices[-1])
        )

    def _texel_checks(self, instruction: Instruction) -> list[Check]:
        if instruction.op not in texels.ACCESSES:
            return []
        if Capability.TileShadingQCOM in self._unit.module.capabilities:
            raise unsafe(self._unit, instruction, "a texel of what may be a tile attachment")
        pairs = texels.limits(instruction, self._edit, partial(self._new, instruction))
        name = texels.name_of(instruction)
        return [self._check(instruction, index, length, name) for index, length in pairs]

    def _check(
        self, at: Instruction, index: Instruction, length: Instruction | int, array: str
    ) -> Check:
        edit, is_signed = self._edit, bool(index.type.operands[1])
        width = max(width_of(index.type), 32)
        if width_of(index.type) < width:
            index = self._new(at, Op.SConvert, edit.int_type(width, signed=True), index)
            is_signed = True
        known = length if isinstance(length, int) else bits_of(length)
        if known is not None:
            length = edit.constant(edit.int_type(width), known)
        assert isinstance(length, Instruction)
        if width_of(length.type) != width:
            length = self._new(at, Op.UConvert, edit.int_type(width), length)
        return Check(index, length, array, is_signed=is_signed)

    def _new(
        self, before: Instruction, op: int, type: Instruction, *operands: object
    ) -> Instruction:
        """What is made for a check may be an access itself."""
        made = self._edit.operation(before, op, type, *operands)
        self.visit(made)
        return made
