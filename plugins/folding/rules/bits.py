"""Masks and shifts."""

from spvbuild.rules import rule
from spvbuild.rules.notation import TOP_BIT, c, d, eq, sar, shr, ule, x, y

RULES = [
    rule(x & 0, 0),
    rule(x & -1, x),
    rule(x & x, x),
    rule(x & ~x, 0),
    rule(x & (x | y), x),
    rule((x & c) & d, x & (c & d)),
    rule(x & c, x, when=eq(c & (c + 1), 0) & ule(x, c)),
    rule(x | 0, x),
    rule(x | -1, -1),
    rule(x | x, x),
    rule(x | (x & y), x),
    rule((x | c) | d, x | (c | d)),
    rule(x ^ 0, x),
    rule(x ^ x, 0),
    rule((x ^ y) ^ y, x),
    rule((x ^ c) ^ d, x ^ (c ^ d)),
    rule(~~x, x),
    rule(~x + 1, -x),
    rule(x << 0, x),
    rule(shr(x, 0), x),
    rule(sar(x, 0), x),
    rule((x << c) << d, x << (c + d), when=ule(c + d, TOP_BIT)),
    rule(shr(shr(x, c), d), shr(x, c + d), when=ule(c + d, TOP_BIT)),
    rule(shr(x << c, c), x & shr(-1, c)),
]
