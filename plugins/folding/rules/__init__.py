"""The built-in folding rules, with a file for each topic."""

from spvbuild_plugins.folding.rules import arithmetic, bits, comparisons, division, limits, logic

RULES = [
    *arithmetic.RULES,
    *division.RULES,
    *bits.RULES,
    *limits.RULES,
    *comparisons.RULES,
    *logic.RULES,
]
