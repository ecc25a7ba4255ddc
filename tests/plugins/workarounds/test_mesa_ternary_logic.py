"""With AVX-512, LLVM may give a masked bitwise operation of three values a wrong truth table."""

import itertools

import numpy as np
import pytest

import spvbuild as spv
from spvbuild import Array, f32
from tests.support.projects import shader

TREES = ["(x & {m}) | (y & ~{m})", "(x ^ {m}) & y", "(y & {m}) ^ x", "(x | {m}) & ~y"]
CHOICES = {
    "select": "r = mix({kept}, {tree}, c);",
    "branch": "r = {kept}; if (c) {{ r = {tree}; a[0] = 0; }}",
}


@pytest.mark.parametrize(("type", "dtype"), [("uint", np.uint32), ("uint64_t", np.uint64)])
@pytest.mark.parametrize("choice", CHOICES)
def test_a_choice_between_bitwise_logic_and_one_of_its_operands(build, type, dtype, choice):
    cases, code = list(itertools.product(TREES, "xy")), ""
    for number, (tree, kept) in enumerate(cases):
        at, tree = 8 + 24 * number, tree.format(m=f"{type}({0x0FF0F00F + number}u)")
        code += f"""{{ {type} x = a[{at} + i] + 1, y = a[{at + 8} + i] + 1, r;
            bool c = a[{at + 16} + i] < 8; {CHOICES[choice].format(tree=tree, kept=kept)}
            a[{at} + i] = r; a[{at + 8} + i] = c && x > 9 ? 1 : 7; }}"""
    types = "#extension GL_EXT_shader_explicit_arithmetic_types : require\n"
    kernel = build(shader(code, f"{types}layout(binding = 0) buffer A {{ {type} a[]; }};", "8"))
    a = np.random.default_rng(0).integers(0, 1 << 31, 8 + 24 * len(cases)).astype(dtype)
    a[:8], rows = 0, a[8:].reshape(-1, 3, 8)
    rows[:, 2] %= 16
    expected = []
    for number, ((tree, kept), (x, y, test)) in enumerate(zip(cases, rows, strict=True)):
        names = {"x": x + 1, "y": y + 1, "m": dtype(0x0FF0F00F + number)}
        expected.append(np.where(test < 8, eval(tree.format(m="m"), names), names[kept]))
    kernel[8](a)
    assert rows[:, 0].tolist() == np.array(expected).tolist()


def test_copysign_or_the_number_that_gives_the_sign():
    def chosen(a, b):
        inner = np.where(a == 1, np.copysign(a - 1, b), b)
        return np.where((a == 1) & (b == 1), 9, np.where(b == 1, b * 3, inner))

    @spv.kernel
    def choose(a: Array[f32], b: Array[f32], out: Array[f32]) -> None:
        i = spv.global_id.x
        out[i] = chosen(a[i], b[i])

    a, b = np.array([1, 1, 3, 1], f32), np.array([2, 0.5, 1, -3], f32)
    choose[4](a, b, out := np.zeros(4, f32))
    assert out.tobytes() == chosen(a, b).tobytes()
