"""Clean-ups that keep a module's meaning, for any pass to call after its own edits."""

from spvbuild.ir import Editor, Function
from spvbuild.transform.blocks import join_blocks, remove_unreachable_blocks, unwrap_constructs
from spvbuild.transform.branches import decide_branches
from spvbuild.transform.cse import eliminate_common_subexpressions
from spvbuild.transform.dead import remove_dead_code, remove_dead_globals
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

_MOST_ROUNDS = 8
"""A chain of branches, each decided by the last, would otherwise take a round for every link."""


def simplify_control_flow(function: Function, edit: Editor) -> bool:
    """Drop dead branches and the blocks and constructs left idle. Says whether there were any."""
    before = edit.changes
    decide_branches(function, edit)
    remove_unreachable_blocks(function, edit)
    unwrap_constructs(function, edit)
    join_blocks(function, edit)
    return edit.changes != before


def tidy(function: Function, edit: Editor) -> None:
    """Merge equal values and drop dead code and dead branches, which may uncover more."""
    simplify_control_flow(function, edit)
    for _ in range(_MOST_ROUNDS):
        eliminate_common_subexpressions(function, edit)
        remove_dead_code(function, edit)
        if not simplify_control_flow(function, edit):
            return
