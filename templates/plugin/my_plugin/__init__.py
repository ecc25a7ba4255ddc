"""The hooks that spvbuild calls."""

from spvbuild.plugin import Pass, Rule, hookimpl

from my_plugin.reciprocal import multiply_by_reciprocals
from my_plugin.rules import RULES


@hookimpl
def spvbuild_passes() -> list[Pass]:
    return [Pass("my-plugin", multiply_by_reciprocals, stage="optimize", after=["folding"])]


@hookimpl
def spvbuild_rules() -> list[Rule]:
    return RULES
