"""Writes the bounds-checked fallback, and an alternative for each kernel proved at launch."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from spvbuild import transform
from spvbuild.analysis.launch.polynomials import to_expression
from spvbuild.artifact.conditions import Expression, Value, all_of, summary
from spvbuild.artifact.launch import Site
from spvbuild.ir import OUTSIDE, ControlFlowGraph, Editor, Function, Instruction, Op
from spvbuild.ir.intrinsics import remove_bounds_intrinsics
from spvbuild.plugin import Unit
from spvbuild_plugins.bounds.accesses import Access, Check, Verdict, find_accesses
from spvbuild_plugins.bounds.faults import FaultReporter, site_of
from spvbuild_plugins.bounds.guards import guard
from spvbuild_plugins.bounds.implicit_arguments import ImplicitArguments
from spvbuild_plugins.bounds.loop_exits import FaultExits, add_fault_exits, keep_needed_exits
from spvbuild_plugins.bounds.proofs import (
    Prover,
    count_iterations,
    data_dependence,
    kernel_entry_points,
    mark_proved,
    max_iterations,
)
from spvbuild_plugins.bounds.split_dispatch import allow_split_dispatch


@dataclass
class FunctionProof:
    """The accesses of one function, and what was proved about them."""

    function: Function
    is_kernel: bool
    accesses: list[Access] = field(default_factory=list)
    exits: FaultExits = field(default_factory=FaultExits)
    proved_if: Expression | None = None
    """The condition under which the checks with a `LAUNCH` verdict hold, if there are any."""
    max_iterations: Expression = 0


def check_module(unit: Unit) -> None:
    """Proves each function, adds the alternatives, and turns `unit` into the fallback."""
    proofs = [_prove_function(function, unit) for function in unit.module.bodies()]
    if counts := [found.max_iterations for found in proofs if found.max_iterations != 0]:
        bound = ("max", *counts) if counts[1:] else counts[0]
        unit.launch = unit.launch._replace(max_iterations=bound)
    for found in proofs:
        if found.proved_if is not None and not unit.is_special:
            alternative, copies = unit.add_alternative(found.proved_if)
            alternative.is_optional = True
            _ModuleWriter(alternative, copies, is_loader_only=True).finish(proofs, proved=found)
    is_loader_only = unit.bounds == "raise" or unit.is_python
    _ModuleWriter(unit, {}, is_loader_only).finish(proofs, proved=None)
    # Ordinary launches run the alternative, unless its proof must cover every value of some data.
    checks = [check for found in proofs for access in found.accesses for check in access.checks]
    at_launch = [check for check in checks if check.verdict is Verdict.LAUNCH]
    unit.is_special |= bool(at_launch) and not any(map(data_dependence, at_launch))


def _prove_function(function: Function, unit: Unit) -> FunctionProof:
    edit = unit.edit
    points = kernel_entry_points(function)
    is_kernel = bool(points)
    found = FunctionProof(function, is_kernel)
    # Entry points that share a function may differ in workgroup size, so their launch is not known.
    prover = Prover(function, points[0] if len(points) == 1 else None, unit)
    transform.remove_unreachable_blocks(function, edit)
    if unit.bounds != "off":
        if is_kernel and unit.bounds == "raise":
            found.exits = add_fault_exits(function, edit)
        _replace_undefs(function, edit)
        found.accesses = find_accesses(function, unit)
    condition = prover.prove(found.accesses)
    if is_kernel:
        names = [Value("entry", (point.operands[2],), point.operands[2]) for point in points]
        is_launched = ("or", *names) if unit.module.entry_points[1:] else 1
        found.proved_if = None if condition is None else all_of(is_launched, condition)
        iterations = count_iterations(function, prover)
        unit.iterations = None if iterations is None else to_expression(iterations)
        bound = max_iterations(function, iterations)
        is_unconditional = bound == 0 or is_launched == 1
        found.max_iterations = bound if is_unconditional else ("*", is_launched, bound)
    mark_proved(found.accesses, edit)
    return found


def _replace_undefs(function: Function, edit: Editor) -> None:
    """Makes `OpUndef` zero, or an index could be checked with one value and used with another."""
    for value in [*edit.module.globals, *function.instructions()]:
        if value.op == Op.Undef and edit.has_zero(value.type):
            zero = edit.declare_new(Op.ConstantNull, value.type)
            edit.set_name(zero, "spvbuild_unset")  # The simulator's sanitizer looks for this name.
            for user in list(value.users):
                if user.block is not OUTSIDE:
                    edit.substitute(user, value, zero)


class _ModuleWriter:
    """Guards the fallback or one alternative.

    `copies` maps the instructions that were proved to this module's. Only a module that
    `is_loader_only`, and so runs under no other Vulkan host, may have implicit arguments.
    """

    def __init__(self, unit: Unit, copies: dict[Any, Any], is_loader_only: bool) -> None:
        self._unit, self._edit, self._is_loader_only = unit, unit.edit, is_loader_only
        self._copies = copies
        self._sites: list[Site] = []
        self._guarded: dict[str, None] = {}

    def finish(self, proofs: list[FunctionProof], proved: FunctionProof | None) -> None:
        """Guards all that is unproved, given that the launch condition of `proved` holds."""
        unit, edit, implicit = self._unit, self._edit, ImplicitArguments(self._unit)
        reporters = [self._guard(found, is_proved=found is proved) for found in proofs]
        remove_bounds_intrinsics(edit)
        functions = [self._copy(found.function) for found in proofs]
        if self._is_loader_only:
            for function in functions:
                transform.remove_dead_code(function, edit)
            implicit.pass_lengths([self._copy(f.function) for f in proofs if f.is_kernel])
        unit.launch = unit.launch._replace(guards=len(self._guarded))
        first_site = implicit.add_sites(self._sites)
        for reporter in filter(None, reporters):
            reporter.report(implicit, first_site)
        for function in functions:
            if self._guarded or any(found.exits.loops for found in proofs):
                transform.remove_unreachable_blocks(function, edit)
                transform.promote_memory_to_registers(function, edit)
                transform.tidy(function, edit)
            else:
                transform.remove_dead_code(function, edit)
        transform.remove_dead_globals(edit)
        unit.reason = self._reason(proved)
        # Not in an alternative alone, or whether a grid can run would depend on the arguments.
        if unit.bounds == "raise" or unit.is_python:
            allow_split_dispatch(unit, implicit)

    def _copy(self, original: Any) -> Any:
        return self._copies.get(original, original)

    def _guard(self, found: FunctionProof, is_proved: bool) -> FaultReporter | None:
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
        reporter = FaultReporter(function, exits, edit) if reports else None
        numbers = self._number_sites(work, function) if reporter else {}

        def on_check(access: Instruction, check: Check, passes: Instruction) -> None:
            assert reporter is not None
            reporter.track_exit_input(access, passes)
            if (number := numbers.get(id(check))) is not None:
                reporter.save(number, self._sites[number], check, passes)

        # In reverse, so that splitting a block moves each instruction only once.
        for instruction, checks in reversed(work):
            guard(instruction, checks, edit, partial(on_check, instruction) if reporter else None)
        if reporter:
            reporter.connect_loop_exits()
        return reporter

    def _number_sites(
        self, work: list[tuple[Instruction, list[Check]]], function: Function
    ) -> dict[int, int]:
        """Site numbers by `id(check)`. A check that an equal one dominates needs no site."""
        cfg, numbers = ControlFlowGraph(function), {}
        last_checked_in: dict[tuple[Instruction, ...], Any] = {}
        for access, checks in work:
            for check in checks:
                key = (check.index, check.length)
                if not cfg.dominates(last_checked_in.get(key, OUTSIDE), access.block):
                    last_checked_in[key], numbers[id(check)] = access.block, len(self._sites)
                    self._sites.append(site_of(check, access))
        return numbers

    def _reason(self, proved: FunctionProof | None) -> str:
        if self._unit.bounds == "off":
            return 'unchecked: built with bounds = "off"'
        if self._guarded:
            names = list(self._guarded)
            return f"guarded: {', '.join(names[:4])}{', ...' if names[4:] else ''}"
        if proved and proved.proved_if not in (None, 1):
            return f"proved at launch: {summary(proved.proved_if)}"
        return "every access is proved in bounds"
