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

for minimum, maximum, clamp, lt, le in [
    (umin, umax, uclamp, ult, ule),
    (smin, smax, sclamp, slt, sle),
]:
    RULES += [
        rule(minimum(x, y), x, when=le(x, y)),
        rule(maximum(x, y), y, when=le(x, y)),
        rule(minimum(minimum(x, c), d), minimum(x, minimum(c, d))),
        rule(maximum(maximum(x, c), d), maximum(x, maximum(c, d))),
        rule(clamp(x, y, z), minimum(x, z), when=le(y, x)),
        rule(clamp(x, y, z), maximum(x, y), when=le(x, z)),
        rule(select(lt(x, y), x, y), minimum(x, y)),
        rule(select(lt(x, y), y, x), maximum(x, y)),
    ]
