"""Booleans and selects."""

from spvbuild.rules import rule
from spvbuild.rules.notation import iff, p, q, select, x, y, z

RULES = [
    rule(~~p, p),
    rule(p & True, p),
    rule(p & False, False),
    rule(p & p, p),
    rule(p | True, True),
    rule(p | False, p),
    rule(p | p, p),
    rule(p ^ False, p),
    rule(iff(p, True), p),
    rule(~p & ~q, ~(p | q)),
    rule(~p | ~q, ~(p & q)),
    rule(select(p, q, False), p & q),
    rule(select(p, q, p), p & q),
    rule(select(p, True, q), p | q),
    rule(select(p, p, q), p | q),
    rule(select(p, False, True), ~p),
    rule(select(p, select(p, x, y), z), select(p, x, z)),
    rule(select(p, x, select(p, y, z)), select(p, x, z)),
]
