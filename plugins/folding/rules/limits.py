"""Minimum, maximum, clamp and absolute value."""

from spvbuild.rules import Rule, rule
from spvbuild.rules.notation import (
    c,
    d,
    sabs,
    sclamp,
    select,
    sle,
    slt,
    smax,
    smin,
    uclamp,
    ule,
    ult,
    umax,
    umin,
    x,
    y,
    z,
)

RULES: list[Rule] = [rule(sabs(x), x, when=sle(0, x))]

for least, most, clamp, lt, le in [(umin, umax, uclamp, ult, ule), (smin, smax, sclamp, slt, sle)]:
    RULES += [
        rule(least(x, y), x, when=le(x, y)),
        rule(most(x, y), y, when=le(x, y)),
        rule(least(least(x, c), d), least(x, least(c, d))),
        rule(most(most(x, c), d), most(x, most(c, d))),
        rule(clamp(x, y, z), least(x, z), when=le(y, x)),
        rule(clamp(x, y, z), most(x, y), when=le(x, z)),
        rule(select(lt(x, y), x, y), least(x, y)),
        rule(select(lt(x, y), y, x), most(x, y)),
    ]
