"""The `folding` pass: constants, proved rules, ranges, vectors and image offsets."""

from __future__ import annotations

from spvbuild.plugin import Pass, Unit, hookimpl
from spvbuild.rules import Rule
from spvbuild_plugins.folding.rules import RULES


@hookimpl
def spvbuild_passes() -> list[Pass]:
    return [Pass("folding", fold, stage="optimize")]


@hookimpl
def spvbuild_rules() -> list[Rule]:
    return RULES


def fold(unit: Unit) -> None:
    from spvbuild_plugins.folding.folder import Folder  # With NumPy; a cached build needs neither.

    Folder(unit).run()
