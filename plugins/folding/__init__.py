"""The `folding` pass: constants, proved rules, ranges, vectors and image offsets."""

from __future__ import annotations

from spvbuild.plugin import Pass, Unit, hookimpl
from spvbuild.rules import Rule
from spvbuild_plugins.folding.rules import RULES


@hookimpl
def spvbuild_passes() -> list[Pass]:
    """The `folding` pass."""
    return [Pass("folding", fold, stage="optimize")]


@hookimpl
def spvbuild_rules() -> list[Rule]:
    """The built-in algebraic rules."""
    return RULES


def fold(unit: Unit) -> None:
    """Run the `folding` pass on a unit."""
    # Importing NumPy would be a large part of the time of a cached build.
    from spvbuild_plugins.folding.fixpoint import ConstantFolder

    ConstantFolder(unit).run()
