import itertools

import numpy as np
import pytest
import z3

import spvbuild as spv
from spvbuild.ir import Op
from spvbuild.ir import operations as ext
from spvbuild.ir.semantics import SEMANTICS, bits_dtype, evaluate
from spvbuild.rules import proof, rule
from spvbuild.rules.notation import c, d, is_power_of_two, log2, p, sar, sdiv, shr, udiv, ult, x, y
from spvbuild.rules.patterns import apply
from spvbuild.rules.proof import ENCODINGS, Unproved, encode, prove
from spvbuild_plugins.folding.rules import RULES
from tests.support.pages import example


@pytest.mark.parametrize("each", RULES, ids=str)
def test_every_rule_is_proved(each):
    prove(each)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (rule(udiv(x * 2, 2), x), r"wrong at 8 bits, for x = (1[2-9]\d|2\d\d)"),
        (rule(sdiv(x, c), sar(x, log2(c)), when=is_power_of_two(c), hard=True), "wrong at 4 bits"),
        (rule(ult(x, x + 1), True), "for x = 255"),
        (rule(shr(shr(x, c), d), shr(x, c + d)), "wrong at 8 bits"),
        (rule(x * 256, 0), "wrong at 16 bits"),
        (rule(x + c, x, when=ult(c, 0)), "can never apply"),
    ],
    ids=str,
)
def test_a_wrong_rule_gets_a_counterexample(wrong, message):
    with pytest.raises(Unproved, match=rf"test_proof\.py:\d+: .*{message}"):
        prove(wrong)


def test_trying_every_byte_finds_a_wrong_rule_too(monkeypatch):
    monkeypatch.setattr(proof, "NARROW_WIDTHS", (4,))
    with pytest.raises(Unproved, match="wrong for some 8-bit values"):
        prove(rule(x * 16, 0, hard=True))


def test_giving_up_is_no_proof(monkeypatch):
    monkeypatch.setattr(proof, "_EFFORT", 50)
    with pytest.raises(Unproved, match="gave up"):
        prove(rule(udiv(x, c), shr(x, log2(c)), when=is_power_of_two(c)))


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        (x + y, y + x, "does not lower the cost"),
        (x * 2, x + x, "does not lower the cost"),
        (x + 0, y, "does not match"),
        (~~p, 0, "mixes booleans and integers"),
    ],
    ids=str,
)
def test_an_ill_formed_rule_is_rejected_where_it_is_written(before, after, message):
    with pytest.raises(spv.Error, match=message):
        rule(before, after)


@pytest.mark.parametrize("operation", ENCODINGS, ids=ext.operation_name)
def test_the_encoding_for_z3_agrees_with_the_semantics(operation):
    one = (Op.SNegate, Op.Not, Op.LogicalNot, ext.SABS, ext.HIGHEST_BIT)
    count = 1 if operation in one else 3 if operation in (Op.Select, ext.UCLAMP, ext.SCLAMP) else 2
    reads = SEMANTICS[operation].operand_kinds
    kinds = reads.ljust(count, reads[-1])
    choices = [[False, True] if kind == "b" else [0, 1, 7, 8, 127, 128, 250, 255] for kind in kinds]
    for values in itertools.product(*choices):
        pattern = apply(operation, *values)
        value, is_defined = map(z3.simplify, encode(pattern, 8))
        arrays = [np.array([v], bits_dtype(1 if isinstance(v, bool) else 8)) for v in values]
        (expected,), (defined,) = evaluate(operation, 1 if pattern.is_bool else 8, arrays)
        assert z3.is_true(is_defined) == defined, values
        assert not defined or expected == (
            z3.is_true(value) if pattern.is_bool else value.as_long()
        )


def test_the_rules_in_the_docs_are_proved():
    names = {}
    exec(example("plugins.md", "python", "## A rule"), names)
    assert len([prove(each) for each in names["spvbuild_rules"]()]) == 2
