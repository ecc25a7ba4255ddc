"""Algebraic rewrite rules as data. docs/plugins.md has the conditions that a rule must meet."""

from spvbuild.rules.patterns import Pattern, Rule, rule

__all__ = ["Pattern", "Rule", "rule"]
