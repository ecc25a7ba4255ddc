"""Algebraic rules as data. See docs/plugins.md for the law that they follow."""

from spvbuild.rules.patterns import Pattern, Rule, rule

__all__ = ["Pattern", "Rule", "rule"]
