"""Keeps an invocation's first fault in registers, and writes it once, at the end."""

from __future__ import annotations

from typing import Any

from spvbuild.analysis.launch.inputs import length_value
from spvbuild.artifact.launch import INDEX_BIAS, UNKNOWN_INDEX, Site
from spvbuild.ir import Editor, Function, Instruction, Op, StorageClass
from spvbuild.ir.names import MemorySemantics, Scope
from spvbuild.ir.operations import UMIN
from spvbuild.ir.types import bits_of, width_of
from spvbuild.transform.word_buffers import atomic_scope
from spvbuild_plugins.bounds.accesses import Check
from spvbuild_plugins.bounds.exits import FaultExits
from spvbuild_plugins.bounds.hidden import Hidden


def site_of(check: Check, access: Instruction) -> Site:
    length = check.unconverted_length
    known = length_value(*length.operands) if length.op == Op.ArrayLength else bits_of(length)
    file, line, _ = access.line or (None, None, None)
    return Site(check.array or None, file, line, check.is_signed, known, check.part)


class Fault:
    """Each check overwrites the site and the index until one fails, and then they stand still."""

    def __init__(self, function: Function, exits: FaultExits, edit: Editor) -> None:
        self._function, self._edit, self._u32 = function, edit, edit.int_type()
        self._exits = exits
        self._is_clean, self._is_steering_clean, self._is_group_clean = (
            edit.local_variable(function, edit.bool_type(), self._bool(True)) for _ in range(3)
        )
        self._site, self._index, self._length = (
            edit.local_variable(function, self._u32, self._number(0)) for _ in range(3)
        )
        self._has_lengths = False

    def note(self, number: int, site: Site, check: Check, passes: Instruction) -> None:
        self._at = passes.next
        is_clean = self._new(Op.Load, passes.type, self._is_clean)
        updates = {self._site: self._number(2 * number), self._index: self._word(check.index)}
        if site.length is None:
            self._has_lengths, updates[self._length] = True, self._word(check.length)
        for variable, value in updates.items():
            old = self._new(Op.Load, self._u32, variable)
            self._new(
                Op.Store, None, variable, self._new(Op.Select, self._u32, is_clean, value, old)
            )
        self._new(
            Op.Store, None, self._is_clean, self._new(Op.LogicalAnd, passes.type, is_clean, passes)
        )

    def steer(self, access: Instruction, passes: Instruction) -> None:
        if access in (self._exits.steering or ()):
            self._at, flag = passes.next, self._is_steering_clean
            so_far = self._new(Op.Load, passes.type, flag)
            self._new(Op.Store, None, flag, self._new(Op.LogicalAnd, passes.type, so_far, passes))

    def leave_loops(self) -> None:
        if votes := dict.fromkeys(vote for exit in self._exits.loops for vote in exit.votes):
            flag = self._shared_flag()
            for barrier in votes:
                self._vote(barrier, flag)
        own = self._is_clean if self._exits.steering is None else self._is_steering_clean
        for exit in self._exits.loops:
            self._at, type = exit.stand_in, exit.stand_in.type
            is_clean = self._new(Op.Load, type, self._is_group_clean if exit.votes else own)
            test = self._new(Op.LogicalNot, type, is_clean) if exit.leaves_when else is_clean
            self._edit.replace(exit.stand_in, test)

    def report(self, hidden: Hidden, first_word: int) -> None:
        edit, u32 = self._edit, self._u32
        scope = atomic_scope(edit)
        for end in self._function.returns():
            is_clean = edit.insert(end, Op.Load, edit.bool_type(), self._is_clean)
            self._at = edit.insert_branch(end, is_clean, when=False)
            site, index, length = (
                self._new(Op.Load, u32, v) for v in (self._site, self._index, self._length)
            )
            biased = self._new(Op.ISub, u32, index, self._number(INDEX_BIAS))
            values = [self._new(UMIN, u32, biased, self._number(UNKNOWN_INDEX)), length]
            # The least index wins, so the report is the same in whatever order invocations run.
            for offset, value in enumerate(values[: 1 + self._has_lengths]):
                word = self._new(Op.IAdd, u32, site, self._number(first_word + offset))
                self._new(
                    Op.AtomicUMin, u32, hidden.word(self._at, word), scope, self._number(0), value
                )

    def _shared_flag(self) -> Instruction:
        edit, zero = self._edit, self._number(0)
        flag = edit.global_variable(StorageClass.Workgroup, self._u32, "spvbuild_fault")
        edit.use_in_entry_point(flag, self._function)
        self._at = self._function.start
        self._new(Op.AtomicStore, None, flag, self._number(Scope.Workgroup), zero, zero)
        self._barrier()
        return flag

    def _vote(self, barrier: Instruction, flag: Instruction) -> None:
        self._at, u32, boolean = barrier, self._u32, self._edit.bool_type()
        zero, group = self._number(0), self._number(Scope.Workgroup)
        is_clean = self._new(Op.Load, boolean, self._is_clean)
        self._new(
            Op.AtomicOr,
            u32,
            flag,
            group,
            zero,
            self._new(Op.Select, u32, is_clean, zero, self._number(1)),
        )
        self._barrier()
        anyones = self._new(Op.AtomicLoad, u32, flag, group, zero)
        self._new(
            Op.Store, None, self._is_group_clean, self._new(Op.IEqual, boolean, anyones, zero)
        )
        # Or a quick invocation's next vote could change what a slow one reads in this.
        self._barrier()

    def _barrier(self) -> None:
        group = self._number(Scope.Workgroup)
        order = self._number(MemorySemantics.AcquireRelease | MemorySemantics.WorkgroupMemory)
        self._new(Op.ControlBarrier, None, group, group, order)

    def _word(self, value: Instruction) -> Instruction:
        if width_of(value.type) == 32:
            return value if value.type is self._u32 else self._new(Op.Bitcast, self._u32, value)
        low = self._new(Op.UConvert, self._u32, value)
        again = self._new(Op.SConvert if value.type.operands[1] else Op.UConvert, value.type, low)
        fits = self._new(Op.IEqual, self._edit.bool_type(), again, value)
        return self._new(Op.Select, self._u32, fits, low, self._number(UNKNOWN_INDEX + INDEX_BIAS))

    def _new(self, operation: int, type: Any, *operands: Any) -> Instruction:
        return self._edit.operation(self._at, operation, type, *operands)

    def _number(self, value: int) -> Instruction:
        return self._edit.constant(self._u32, value)

    def _bool(self, value: bool) -> Instruction:
        return self._edit.constant(self._edit.bool_type(), value)
