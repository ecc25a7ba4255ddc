"""Rejects an array expression whose inputs may change between its evaluation and its use.

NumPy computes an expression at once, and a kernel only where it is used. The two agree unless some
path from the one place to the other writes to an input.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

from spvbuild.analysis.effects import is_removable
from spvbuild.analysis.memory import binding_of, final_uses
from spvbuild.ir import Instruction, Op, StorageClass
from spvbuild.ir.types import storage_of
from spvbuild_plugins.python.errors import CompileError, Location
from spvbuild_plugins.python.model.storage import Storage

if TYPE_CHECKING:
    from spvbuild_plugins.python.syntax.walker import Walker

_ONLY_READS = (Op.Load, Op.AtomicLoad, Op.CooperativeMatrixLoadKHR)


class Evaluation(NamedTuple):
    """The place where NumPy would have computed an expression."""

    marker: Instruction
    locations: list[Location]


def marker(w: Walker) -> Instruction:
    """A dead instruction that stands for the current place in the control flow."""
    zero = w.emit.index(0)
    return w.emit.op(Op.CopyObject, zero.type, zero).ir


class Reads:
    """Collects the delayed reads of a kernel, and the in-place changes to its expressions."""

    def __init__(self) -> None:
        self._reads: dict[tuple[Instruction, Hashable], set[Instruction]] = {}
        self._locations: dict[Instruction, list[Location]] = {}
        self._changes: dict[Hashable, list[Instruction]] = {}
        self.assignments: list[tuple[Instruction, list[Any]]] = []
        """The array assignments that are being written: each one's start, and its loads."""
        self.has_delayed_code = False
        """Whether code may use values that only one of the paths to it computes."""

    def note(self, since: Evaluation, source: Hashable, at: Instruction) -> None:
        """Notes that a `Storage`, or an expression's temporary, is read for an evaluation."""
        self._locations[since.marker] = since.locations
        self._reads.setdefault((since.marker, source), set()).add(at)

    def change(self, temporary: Hashable, at: Instruction) -> None:
        """Notes that NumPy would change an expression's temporary in place."""
        self._changes.setdefault(temporary, []).append(at)

    def check(self, w: Walker) -> None:
        """Raises if a write lies between an evaluation and one of its reads."""
        writes: dict[Hashable, set[Instruction]] = {k: set(v) for k, v in self._changes.items()}
        for (since, source), reads in self._reads.items():
            if source not in writes:
                writes[source] = _writes_to(w, source) if isinstance(source, Storage) else set()
            if not since.erased and (write := _write_between(since, writes[source], reads)):
                raise CompileError(_problem(source, write), *self._locations[since])
        if self.has_delayed_code:
            from spvbuild.transform.repair import restore_dominance  # Few kernels need it.

            restore_dominance(w.emit.function, w.emit.edit)


def _writes_to(w: Walker, storage: Storage) -> set[Instruction]:
    """The stores to an array, and the barriers after which other invocations' stores are seen."""
    if storage.variable is None or storage.space == StorageClass.Private:
        return set()
    binding = binding_of(storage.variable)
    variables = [v for v in w.emit.module.variables() if binding and binding_of(v) == binding]
    users = (user for v in variables or [storage.variable] for user, _ in final_uses(v))
    found = {user for user in users if user.op not in _ONLY_READS and not is_removable(user)}
    if found and storage_of(storage.variable) != StorageClass.Function:
        found |= {each for each in w.emit.function.instructions() if each.op == Op.ControlBarrier}
    return found


def _write_between(
    since: Instruction, writes: set[Instruction], reads: set[Instruction]
) -> Instruction | None:
    """A write on a path from `since` to a read, on which `since` does not run again."""
    pending: list[tuple[Instruction, Instruction | None]] = [(since, None)] if writes else []
    seen = set()
    while pending:
        at, write = pending.pop()
        block = at.block
        while at is not block.terminator:
            if (at := at.next) is since:
                break
            if write and at in reads:
                return write
            write = write or (at if at in writes else None)
        else:
            for following in block.successors():
                if (following, write is None) not in seen:
                    seen.add((following, write is None))
                    pending.append((following, write))
    return None


def _problem(source: Hashable, write: Instruction) -> str:
    if not isinstance(source, Storage):
        return (
            f"this array is changed in place at {write.line}, and is then used by another name or"
            " in another iteration; write x = x + y in place of x += y"
        )
    how = "the barrier" if write.op == Op.ControlBarrier else "the write"
    return (
        f"this expression reads {source.name or 'an array'} only where its result is used, and"
        f" {how} at {write.line} may change that first; use the result before then, or store it"
        " in an array"
    )
