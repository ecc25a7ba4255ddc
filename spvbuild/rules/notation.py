"""The variables and functions that rules are written with, besides `+ - * << & | ^ ~`."""

from __future__ import annotations

from functools import partial

from spvbuild.ir import Op
from spvbuild.ir import operations as ext
from spvbuild.rules.patterns import Pattern, apply

x, y, z = (Pattern(name=name) for name in "xyz")
"""Any integers."""
c, d = (Pattern(name=name, is_constant=True) for name in "cd")
"""Integer constants."""
p, q = (Pattern(name=name, is_bool=True) for name in "pq")
"""Any booleans."""

udiv, sdiv = partial(apply, Op.UDiv), partial(apply, Op.SDiv)
umod, smod, srem = partial(apply, Op.UMod), partial(apply, Op.SMod), partial(apply, Op.SRem)
shr, sar = partial(apply, Op.ShiftRightLogical), partial(apply, Op.ShiftRightArithmetic)
umin, umax, uclamp = partial(apply, ext.UMIN), partial(apply, ext.UMAX), partial(apply, ext.UCLAMP)
smin, smax, sclamp = partial(apply, ext.SMIN), partial(apply, ext.SMAX), partial(apply, ext.SCLAMP)
sabs, log2 = partial(apply, ext.SABS), partial(apply, ext.HIGHEST_BIT)
eq, ne = partial(apply, Op.IEqual), partial(apply, Op.INotEqual)
ult, ule = partial(apply, Op.ULessThan), partial(apply, Op.ULessThanEqual)
slt, sle = partial(apply, Op.SLessThan), partial(apply, Op.SLessThanEqual)
iff, select = partial(apply, Op.LogicalEqual), partial(apply, Op.Select)

TOP_BIT = log2(-1)
"""The width, less one."""


def is_power_of_two(value: Pattern) -> Pattern:
    """A guard that holds if exactly one bit of `value` is set."""
    return ne(value, 0) & eq(value & (value - 1), 0)
