"""Algebra for the `folding` pass. The tests prove each rule."""

from spvbuild.plugin import rule
from spvbuild.rules.notation import x, y

RULES = [
    rule((x | y) - (x & y), x ^ y),
]
