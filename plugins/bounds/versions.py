"""Makes the safe module, and an alternative to it for each way in which a launch can do better."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from spvbuild import transform
from spvbuild.analysis.launch.polynomials import tree_of
from spvbuild.artifact.conditions import Expression, Value, all_of, summary
from spvbuild.artifact.launch import Site
from spvbuild.ir import OUTSIDE, ControlFlowGraph, Editor, ExecutionModel, Function, Instruction, Op
from spvbuild.ir.intrinsics import remove_bounds_intrinsics
from spvbuild.plugin import Unit
from spvbuild_plugins.bounds.accesses import Access, Check, Verdict, find_accesses
from spvbuild_plugins.bounds.exits import FaultExits, add_fault_exits, keep_needed_exits
from spvbuild_plugins.bounds.faults import Fault, site_of
from spvbuild_plugins.bounds.guards import guard
from spvbuild_plugins.bounds.hidden import Hidden
from spvbuild_plugins.bounds.iterations import count_iterations, max_iterations
from spvbuild_plugins.bounds.proofs import Prover, data_behind, mark_proved
from spvbuild_plugins.bounds.split import allow_split


@dataclass
class Findings:
    """What is known about one function."""

    function: Function
    is_kernel: bool
    accesses: list[Access] = field(default_factory=list)
    exits: FaultExits = field(default_factory=FaultExits)
    proved_if: Expression | None = None
    max_iterations: Expression = 0


def make_versions(unit: Unit) -> None:
    findings = [_examine(function, unit) for function in unit.module.bodies()]
    if counts := [found.max_iterations for found in findings if found.max_iterations != 0]:
        most = ("max", *counts) if counts[1:] else counts[0]
        unit.launch = unit.launch._replace(max_iterations=most)
    for found in findings:
        if found.proved_if is not None and not unit.is_special:
            alternative, copies = unit.add_alternative(found.proved_if)
            alternative.is_optional = True
            _Version(alternative, copies, is_hosted=True).finish(findings, proved=found)
    is_hosted = unit.bounds == "raise" or unit.is_python
    _Version(unit, {}, is_hosted).finish(findings, proved=None)
    # Ordinary launches are proved, unless a proof takes in every value that some data might have.
    checks = [check for found in findings for access in found.accesses for check in access.checks]
    at_launch = [check for check in checks if check.verdict is Verdict.LAUNCH]
    unit.is_special |= bool(at_launch) and not any(map(data_behind, at_launch))


def _examine(function: Function, unit: Unit) -> Findings:
    edit = unit.edit
    points = [user for user in function.users if user.op in (Op.EntryPoint, Op.FunctionCall)]
    is_kernel = {point.operands[0] for point in points} == {ExecutionModel.GLCompute}
    found = Findings(function, is_kernel)
    # Entry points that share a function may differ in workgroup size, so their launch is not known.
    prover = Prover(function, points[0] if is_kernel and not points[1:] else None, unit)
    transform.remove_unreachable_blocks(function, edit)
    if unit.bounds != "off":
        if is_kernel and unit.bounds == "raise":
            found.exits = add_fault_exits(function, edit)
        _define_everything(function, edit)
        found.accesses = find_accesses(function, unit)
    condition = prover.prove(found.accesses)
    if is_kernel:
        names = [Value("entry", (point.operands[2],), point.operands[2]) for point in points]
        is_launched = ("or", *names) if unit.module.entry_points[1:] else 1
        found.proved_if = None if condition is None else all_of(is_launched, condition)
        iterations = count_iterations(function, prover)
        unit.iterations = None if iterations is None else tree_of(iterations)
        most = max_iterations(function, iterations)
        found.max_iterations = most if most == 0 or is_launched == 1 else ("*", is_launched, most)
    mark_proved(found.accesses, edit)
    return found


def _define_everything(function: Function, edit: Editor) -> None:
    """An undefined index could pass its check with one value, and be used with another."""
    for value in [*edit.module.globals, *function.instructions()]:
        if value.op == Op.Undef and edit.has_zero(value.type):
            zero = edit.declare_new(Op.ConstantNull, value.type)
            edit.set_name(zero, "spvbuild_unset")  # So that the simulator can still report its use.
            for user in list(value.users):
                if user.block is not OUTSIDE:
                    edit.substitute(user, value, zero)


class _Version:
    """`is_hosted` says that only our loader will run it, so it may have hidden inputs."""

    def __init__(self, unit: Unit, copies: dict[Any, Any], is_hosted: bool) -> None:
        self._unit, self._edit, self._is_hosted = unit, unit.edit, is_hosted
        self._copies = copies
        self._sites: list[Site] = []
        self._guarded: dict[str, None] = {}

    def finish(self, findings: list[Findings], proved: Findings | None) -> None:
        unit, edit, hidden = self._unit, self._edit, Hidden(self._unit)
        faults = [self._guard(found, is_proved=found is proved) for found in findings]
        remove_bounds_intrinsics(edit)
        functions = [self._copy(found.function) for found in findings]
        if self._is_hosted:
            for function in functions:
                transform.remove_dead_code(function, edit)
            hidden.pass_lengths(
                [f for f, found in zip(functions, findings, strict=True) if found.is_kernel]
            )
        unit.launch = unit.launch._replace(guards=len(self._guarded))
        first_site = hidden.add_sites(self._sites)
        for fault in filter(None, faults):
            fault.report(hidden, first_site)
        for function in functions:
            if self._guarded or any(found.exits.loops for found in findings):
                transform.remove_unreachable_blocks(function, edit)
                transform.promote_memory_to_registers(function, edit)
                transform.tidy(function, edit)
            else:
                transform.remove_dead_code(function, edit)
        transform.remove_dead_globals(edit)
        unit.reason = self._reason(proved)
        # Not where only a proved alternative could: the same grid would run or not by its data.
        if unit.bounds == "raise" or unit.is_python:
            allow_split(unit, hidden)

    def _copy(self, original: Any) -> Any:
        return self._copies.get(original, original)

    def _guard(self, found: Findings, is_proved: bool) -> Fault | None:
        edit, copy, function = self._edit, self._copy, self._copy(found.function)
        skipped = (Verdict.BUILD, Verdict.LAUNCH) if is_proved else (Verdict.BUILD,)
        work = []
        for access in found.accesses:
            checks = [
                replace(c, index=copy(c.index), length=copy(c.length), operand=copy(c.operand))
                for c in access.checks
                if c.verdict not in skipped
            ]
            if checks:
                work.append((copy(access.instruction), checks))
                place = f" at {access.instruction.line}" if access.instruction.line else ""
                self._guarded.update({f"{c.array or 'an array'}{place}": None for c in checks})
        reports = work and found.is_kernel and self._unit.bounds == "raise"
        exits = keep_needed_exits(found.exits.copied(copy), [at for at, _ in work], edit)
        fault = Fault(function, exits, edit) if reports else None
        numbers = self._number_sites(work, function) if fault else {}
        # Last first, so that splitting a block moves each instruction only once.
        for instruction, checks in reversed(work):
            note = partial(self._note, fault, numbers, instruction) if fault else None
            guard(instruction, checks, edit, note)
        if fault:
            fault.leave_loops()
        return fault

    def _number_sites(
        self, work: list[tuple[Instruction, list[Check]]], function: Function
    ) -> dict[int, int]:
        """By the check's id. One that repeats a check above it needs no site of its own."""
        cfg, numbers = ControlFlowGraph(function), {}
        last_made_in: dict[tuple[Instruction, ...], Any] = {}
        for access, checks in work:
            for check in checks:
                key = (check.index, check.length)
                if not cfg.dominates(last_made_in.get(key, OUTSIDE), access.block):
                    last_made_in[key], numbers[id(check)] = access.block, len(self._sites)
                    self._sites.append(site_of(check, access))
        return numbers

    def _note(
        self,
        fault: Fault,
        numbers: dict[int, int],
        access: Instruction,
        check: Check,
        passes: Instruction,
    ) -> None:
        fault.steer(access, passes)
        if (number := numbers.get(id(check))) is not None:
            fault.note(number, self._sites[number], check, passes)

    def _reason(self, proved: Findings | None) -> str:
        if self._unit.bounds == "off":
            return 'it was built with bounds = "off"'
        if self._guarded:
            names = list(self._guarded)
            return f"guarded: {', '.join(names[:4])}{', ...' if names[4:] else ''}"
        if proved and proved.proved_if not in (None, 1):
            return f"proved at launch: {summary(proved.proved_if)}"
        return "every access is proved"
