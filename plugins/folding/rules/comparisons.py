"""Integer comparisons. Those that ranges decide need no rule."""

from spvbuild.rules import rule
from spvbuild.rules.notation import c, d, eq, ne, p, select, sle, slt, ule, ult, x, y

RULES = [
    rule(~eq(x, y), ne(x, y)),
    rule(~ne(x, y), eq(x, y)),
    rule(~ult(x, y), ule(y, x)),
    rule(~ule(x, y), ult(y, x)),
    rule(~slt(x, y), sle(y, x)),
    rule(~sle(x, y), slt(y, x)),
    rule(eq(x, x), True),
    rule(ne(x, x), False),
    rule(eq(x - y, 0), eq(x, y)),
    rule(ne(x - y, 0), ne(x, y)),
    rule(eq(x + c, d), eq(x, d - c)),
    rule(ne(x + c, d), ne(x, d - c)),
    rule(eq(select(p, c, d), c), p, when=ne(c, d)),
    rule(ne(select(p, c, d), d), p, when=ne(c, d)),
]
