"""Clean-ups that preserve a module's semantics, for any pass to call after its own edits."""

from spvbuild.ir import Editor, Function
from spvbuild.transform.blocks import merge_blocks, remove_unreachable_blocks, unwrap_constructs
from spvbuild.transform.branches import fold_branches
from spvbuild.transform.cse import eliminate_common_subexpressions
from spvbuild.transform.dce import remove_dead_code, remove_dead_globals
from spvbuild.transform.mem2reg import promote_memory_to_registers

__all__ = [
    "eliminate_common_subexpressions",
    "promote_memory_to_registers",
    "remove_dead_code",
    "remove_dead_globals",
    "remove_unreachable_blocks",
    "simplify_control_flow",
    "tidy",
]

_MAX_ROUNDS = 8
"""A chain of branches, each decided by the last, would otherwise take a round for every link."""


def simplify_control_flow(function: Function, edit: Editor) -> bool:
    """Remove dead branches and trivial blocks and constructs. Return whether anything changed."""
    before = edit.changes
    fold_branches(function, edit)
    remove_unreachable_blocks(function, edit)
    unwrap_constructs(function, edit)
    merge_blocks(function, edit)
    return edit.changes != before


def tidy(function: Function, edit: Editor) -> None:
    """Repeat CSE, dead code elimination and control-flow simplification a few times."""
    simplify_control_flow(function, edit)
    for _ in range(_MAX_ROUNDS):
        eliminate_common_subexpressions(function, edit)
        remove_dead_code(function, edit)
        if not simplify_control_flow(function, edit):
            return
