"""Sums, differences and products."""

from spvbuild.rules import rule
from spvbuild.rules.notation import c, d, x, y, z

RULES = [
    rule(x + 0, x),
    rule(x - c, x + -c),
    rule(x - x, 0),
    rule(0 - x, -x),
    rule(-(-x), x),  # noqa: B002
    rule(-(x - y), y - x),
    rule(x + -y, x - y),
    rule(x - -y, x + y),
    rule((x + c) + d, x + (c + d)),
    rule((c - x) + d, (c + d) - x),
    rule(c - (x + d), (c - d) - x),
    rule((x + y) - y, x),
    rule((x - y) + y, x),
    rule(x - (x + y), -y),
    rule(x - (x - y), y),
    rule((x + y) - (x + z), y - z),
    rule(x * 0, 0),
    rule(x * 1, x),
    rule(x * -1, -x),
    rule((x * c) * d, x * (c * d)),
    rule(x * c + x * d, x * (c + d)),
    rule((x + 1) * y - x * y, y),
    rule(-x * c, x * -c),
]
