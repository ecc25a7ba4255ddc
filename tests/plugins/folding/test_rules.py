"""Each rule fires on a kernel made from its own left side, and the device sees no change."""

import itertools

import numpy as np
import pytest

from spvbuild import ir
from spvbuild.ir import Op
from spvbuild_plugins.folding.rules import RULES
from tests.support.building import Computation
from tests.support.modules import after, kernel_from, opcodes, remarks
from tests.support.projects import shader

CONSTANTS = [(4, 7), (31, 2), (3, 3)]
BASES = [None, (0, 8, 40), (8, 0, 40), (2, 1, 40), (1, 0, 2)]
"""Ranges for x, y and z: each is its base plus 1 to 5. With None, they are any values."""


def kernel_of(pattern, constants, bases):
    computation = Computation(6)
    edit, u32 = computation.edit, computation.u32
    values = {name: edit.constant(u32, n) for name, n in zip("cd", constants, strict=True)}
    values |= {name: computation.load(at, edit.bool_type()) for at, name in enumerate("pq", 3)}
    for at, name in enumerate("xyz"):
        values[name] = computation.load(at, u32)
        if bases:
            low = computation.new(Op.UMod, u32, values[name], edit.constant(u32, 5))
            values[name] = computation.new(Op.IAdd, u32, low, edit.constant(u32, bases[at] + 1))

    def make(part):
        type = edit.bool_type() if part.is_bool else u32
        if part.operation is None:
            return values[part.name] if part.name else edit.constant(type, part.literal)
        return computation.new(part.operation, type, *map(make, part.operands))

    computation.store(5, make(pattern))
    return computation.spirv()


def firing(each):
    for constants, bases in itertools.product(CONSTANTS, BASES):
        spirv = kernel_of(each.before, constants, bases)
        unit = after(spirv, "folding", rules=[each])
        if f"by the rule {each}" in remarks(unit):
            return spirv, ir.write(unit.module)
    pytest.fail("it never fires")


@pytest.mark.parametrize("each", RULES, ids=str)
def test_a_rule_fires_and_changes_no_result(each):
    table = np.random.default_rng(0).integers(1, 30, (200, 6), np.uint64)
    table[:, 2] += 30  # So that the ends of a clamp do not cross.
    before, folded = table.copy(), table.copy()
    for spirv, values in zip(firing(each), (before, folded), strict=True):
        kernel_from(spirv)[len(table)](values.view(np.uint32))
    np.testing.assert_array_equal(folded, before)


def test_a_plugin_adds_a_rule(project):
    plugin = """
from spvbuild.plugin import hookimpl, rule
from spvbuild.rules.notation import x, y

@hookimpl
def spvbuild_rules():
    return [rule((x | y) - (x & y), x ^ y)]
"""
    project.write(
        {
            "p.py": plugin,
            "demo/k.comp": shader("uint p = a[1], q = a[2]; a[0] = (q | p) - (p & q);"),
        }
    )
    for settings, is_folded in [("", False), ('plugins = ["p.py"]', True)]:
        module = project.configure(settings).modules()["k.spv"]
        assert ("BitwiseXor" in opcodes(after(ir.write(module)))) == is_folded
