"""The interface through which the parts of the range analysis query the whole of it."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Protocol

from spvbuild.analysis.ranges.facts import Scope, Scopes
from spvbuild.analysis.ranges.intervals import Integers, Interval
from spvbuild.analysis.ranges.terms import Term, Terms
from spvbuild.ir import ControlFlowGraph, Instruction


class Solver(Protocol):
    """The queries that are answered recursively. `Ranges` implements them."""

    cfg: ControlFlowGraph
    terms: Terms
    scopes: Scopes
    numbers: Integers
    undefined: set[Instruction]

    def interval(self, term: Term, scope: Scope, depth: int = ...) -> Interval:
        """The interval of a term, given the facts of a scope."""

    def supposing(self, phi: Term, interval: Interval) -> AbstractContextManager[None]:
        """Try out an interval for a loop's phi."""
