"""Division and remainder."""

from spvbuild.rules import rule
from spvbuild.rules.notation import (
    c,
    is_power_of_two,
    log2,
    sdiv,
    shr,
    sle,
    slt,
    smod,
    srem,
    udiv,
    ult,
    umod,
    x,
    y,
)

_NOT_NEGATIVE = sle(0, x) & slt(0, y)

RULES = [
    rule(udiv(x, 1), x),
    rule(sdiv(x, 1), x),
    rule(sdiv(x, -1), -x),
    rule(udiv(x, c), shr(x, log2(c)), when=is_power_of_two(c), hard=True),
    rule(umod(x, c), x & (c - 1), when=is_power_of_two(c), hard=True),
    rule(umod(x, y), x, when=ult(x, y), hard=True),
    rule(sdiv(x, y), udiv(x, y), when=_NOT_NEGATIVE, hard=True),
    rule(srem(x, y), umod(x, y), when=_NOT_NEGATIVE, hard=True),
    rule(smod(x, y), umod(x, y), when=_NOT_NEGATIVE, hard=True),
    rule(udiv(x, y) * y + umod(x, y), x, hard=True),
]
