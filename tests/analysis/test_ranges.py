"""Whatever the inputs, a value lies inside its range."""

import random

import numpy as np
import pytest

from spvbuild import ir
from spvbuild.analysis.ranges import Ranges
from spvbuild.analysis.ranges.terms import is_tracked
from spvbuild.ir import Op
from spvbuild.ir import operations as ext
from spvbuild.ir.semantics import SEMANTICS, evaluate
from spvbuild.ir.types import to_signed, width_of
from tests.support import random_kernels, tools
from tests.support.building import Computation
from tests.support.modules import after, body
from tests.support.projects import shader
from tests.support.watching import watching

UNARY = [Op.SNegate, Op.Not, Op.BitCount, ext.SABS, ext.SSIGN, ext.LOWEST_BIT, ext.HIGHEST_BIT]
UNARY += [ext.HIGHEST_SIGNED_BIT]
BINARY = [*[Op.IAdd, Op.ISub] * 5, Op.IMul, Op.IMul, Op.UDiv, Op.SDiv, Op.UMod, Op.SRem, Op.SMod]
BINARY += [Op.BitwiseAnd, Op.BitwiseAnd, Op.BitwiseOr, Op.BitwiseXor, *sorted(ext.SHIFTS)]
BINARY += [ext.UMIN, ext.UMAX, ext.SMIN, ext.SMAX]
TERNARY = [ext.UCLAMP, ext.SCLAMP, Op.BitFieldUExtract, Op.BitFieldSExtract]


def check_every_pair_of_bytes(seed):
    """Random expressions of two bytes, under random conditions. An undefined result may be any."""
    choice, noise = random.Random(seed).choice, np.random.default_rng(seed)
    computation = Computation(2)
    edit, u8 = computation.edit, computation.edit.int_type(8)
    x, y = np.indices((256, 256), np.uint8).reshape(2, -1)
    values = {computation.load(0, u8): x, computation.load(1, u8): y}
    reached, places = np.ones(x.shape, bool), []

    def operand():
        if choice([True, True, False]):
            return choice(list(values)[-6:])
        return edit.constant(u8, choice([0, 1, 1, 2, 3, 4, 7, 15, 100, 127, 128, 252, 255]))

    def compute(operation, type, *operands):
        arrays = [
            values.get(o, np.array(o.operands[:1], np.uint8) if o.op == Op.Constant else 0)
            for o in operands
        ]
        bits, defined = evaluate(operation, width_of(type), np.broadcast_arrays(*arrays, x)[:-1])
        made = computation.new(operation, type, *operands)
        return made, np.where(defined, bits, noise.integers(0, 256, x.shape).astype(bits.dtype))

    conditions = {}
    for _ in range(14):
        count, operations = choice(
            [(2, BINARY)] * 5 + [(1, UNARY), (3, TERNARY), *[(2, sorted(ext.COMPARISONS))] * 3]
        )
        operation, operands = choice(operations), [operand() for _ in range(count)]
        if SEMANTICS[operation].result_kind != "b":
            values.update([compute(operation, u8, *operands)])
            continue
        condition, truth = compute(operation, edit.bool_type(), *operands)
        conditions[condition] = (truth, reached)
        if choice([True, True, False]) and (reached & truth).any():
            computation.only_if(condition)
            reached = reached & truth
            places.append((computation.end.block, reached, list(values)))
        else:
            a, b = list(values)[-1], choice(list(values))
            values[computation.new(Op.Select, u8, condition, a, b)] = np.where(
                truth, values[a], values[b]
            )
    places.append((computation.end.block, reached, list(values)))

    ranges = Ranges(computation.function, computation.module)
    for block, mask, known in places:
        for value in known:
            bits = values[value][mask]
            for (lo, hi), seen in zip(
                ranges.at(value, block), (bits, bits.view(np.int8)), strict=True
            ):
                assert lo <= int(seen.min()) and int(seen.max()) <= hi, f"seed {seed}"
    for condition, (truth, mask) in conditions.items():
        decided = ranges.constant(condition)
        assert decided is None or (truth[mask] == decided[0]).all(), f"seed {seed}"


def test_random_expressions_stay_in_range(seeds):
    for seed in seeds:
        for variation in range(4):
            check_every_pair_of_bytes(4 * seed + variation)


def test_random_kernels_stay_in_range_at_each_definition_and_use(seeds, simulator):
    for seed, spirv in zip(
        seeds, tools.glslc_all([*map(random_kernels.kernel, seeds)]), strict=True
    ):
        module = after(spirv, "normalize").module
        ranges = Ranges(module.functions[0], module)

        def watch(instruction, value, component, bits, ranges=ranges, seed=seed):
            if is_tracked(value.type):
                unsigned, signed = ranges.at(value, instruction.block, component)
                for number in set(bits.tolist()):
                    assert unsigned.lo <= number <= unsigned.hi, f"seed {seed}"
                    assert signed.lo <= to_signed(number, width_of(value.type)) <= signed.hi

        simulator.sanitize = False
        with watching(module, watch) as kernel:
            random_kernels.results(kernel, seed)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("int r = int(x % 10) * 3 - 5; @", (-5, 22)),
        ("int r = abs(s % 2 == 0 ? clamp(s, -9, 4) : 3); @", (0, 9)),
        ("int r = clamp(s, -100, 100) / 7; @", (-14, 14)),
        ("int r = clamp(s, -100, 100) >> 2; @", (-25, 25)),
        ("int r = int((x & 5) | (y & 2)); @", (0, 7)),
        ("int r = bitCount(x & 255) + findMSB(y); @", (-1, 39)),
        ("int r = int(bitfieldExtract(x, 3, 5) << (y & 3)); @", (0, 248)),
        ("int r = int(x - x / 7 * 7); @", (0, 6)),
        ("int r = int(gl_LocalInvocationID.x + gl_LocalInvocationID.y); @", (0, 63)),
        ("uvec4 v = (x & 3) + 5 * uvec4(0, 1, 2, 3); int r = int(v.x + v.wzyx.x); @", (15, 21)),
        ("int r = s + 1; if (s >= -3 && s < 10) @", (-2, 10)),
        ("int r = s; if (!(s < 0 || s > 9) && s != 0) @", (1, 9)),
        ("int r = s; if (all(lessThan(uvec2(s, y), uvec2(5, 9)))) @", (0, 4)),
        ("int r = s; if (x < 8 && s >= 0 && s + 2 <= int(x) && s < 99) @", (0, 5)),
        ("uint p = x & 63, q = y & 63; int r = int(p - q); if (q < p) @", (1, 63)),
        ("for (int r = 2; r < 17; r += 4) @", (2, 14)),
        ("for (int r = 20; r >= -3; r--) @", (-3, 20)),
        ("for (int r = 0; r != 9; r++) @", (0, 8)),
        ("for (int r = 128; r > 0; r >>= 1) @", (1, 128)),
        ("for (int r = 1; r < 100; r *= 2) @", (1, 99)),
        ("int r = 3; do @ while (++r < 8);", (3, 7)),
        ("for (int k = 0, r = 100; k < 5; k++, r -= 10) @", (60, 100)),
        ("for (int k = 0, r = 0; k < 5; k++) { @ if (a[k] > 0) r += 2; }", (0, 8)),
        ("int r = int((x & 0x3FFFFFFF) * 8); @", (-(2**31), 2**31 - 1)),
    ],
)
def test_ranges_are_tight(code, expected):
    start = "uint x = a[0], y = a[1]; int s = int(a[2]);"
    unit = after(tools.glslc(shader(start + code.replace("@", "atomicOr(a[9], r);"))), "normalize")
    (use,) = [i for i in body(unit) if i.op == ir.Op.AtomicOr]
    ranges = Ranges(unit.module.functions[0], unit.module)
    assert ranges.at(use.operands[3], use.block).signed == expected
