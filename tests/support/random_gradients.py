"""Seeded random kernels for the adjoint: loops, jumps, local arrays and in-place updates.

Each is smooth almost everywhere and free of races, and its values stay small.
"""

import random

import numpy as np

ROWS, COLUMNS = 5, 4
_HEAD = """import math

import numpy as np

import spvbuild as spv
from spvbuild import Array, Array2D, Vec2, f64, i32


def settle(a, b):
    for k in range(3):
        if a > b + 0.3:
            return a * b
        a = math.sin(a + b * k)
    return a - b


@spv.kernel(differentiable=True)
def kernel(x: Array[f64], own: Array[f64], rows: Array2D[f64], sums: Array[f64], picks: Array[i32]):
    i = spv.global_id.x
    a, b, c, n = x[i], own[i], f64(0.5), picks[i]
    v = Vec2[f64](a, b)
    local = spv.local(f64, 4)
"""
_UNARY = ["math.sin({})", "np.tanh({})", "-({})", "abs({})", "math.atan({})"]
_BINARY = ["({} + {})", "({} - {})", "({} * {})", "min({}, {})", "({} / (2 + {} ** 2))"]


def source(seed):
    return _HEAD + "\n".join(_Writer(seed).block(1, [], 6)) + "\n    own[i] += a * b + c + v.x\n"


def arguments(seed):
    rng = np.random.default_rng(seed)
    floats = [rng.uniform(-1, 1, shape) for shape in (ROWS, ROWS, (ROWS, COLUMNS), COLUMNS)]
    return *floats, rng.integers(0, ROWS, ROWS, np.int32)


class _Writer:
    def __init__(self, seed):
        self.random, self.names = random.Random(seed), 0

    def index(self, counters):
        plain = [name for name in counters if name.startswith("k")]
        choices = [*plain, *plain, *(f"({name} + 1) % 4" for name in counters)]
        return self.random.choice([*choices, "n % 4", str(self.random.randrange(COLUMNS))])

    def place(self, counters):
        arrays = [f"rows[i, {self.index(counters)}]", f"local[{self.index(counters)}]", "own[i]"]
        return self.random.choice(["a", "b", "c", "a", "v.x", "v[n % 2]", arrays[0], *arrays])

    def value(self, counters, depth=2):
        kind = self.random.random()
        if not depth or kind < 0.2:
            inputs = ["x[i]", "x[picks[i]]", f"x[{self.index(counters)}]", "0.7"]
            return self.random.choice([self.place(counters)] * 8 + inputs).replace(
                "0.7", "f64(0.7)"
            )
        parts = [self.value(counters, depth - 1) for _ in range(2)]
        if kind < 0.25:
            return "settle({}, {})".format(*parts)
        if kind < 0.32:
            return f"({parts[0]} if {self.test(counters)} else {parts[1]})"
        return self.random.choice(_UNARY + _BINARY).format(*parts)

    def test(self, counters):
        floats = f"{self.value(counters, 0)} > {self.random.uniform(-0.5, 0.5):.3f}"
        integers = f"({self.random.choice(['n', 'i', *counters])} + n) % 3 == 0"
        return self.random.choice([floats, floats, integers, f"{integers} or {floats}"])

    def block(self, depth, counters, most):
        lines = [
            self.statement(depth, counters) for _ in range(self.random.randint(1 + most // 2, most))
        ]
        return [line for each in lines for line in each]

    def statement(self, depth, counters):
        kind, indent, choice = self.random.random(), "    " * depth, self.random.choice
        if kind < 0.22 and depth < 4:
            self.names += 1
            if self.random.random() < 0.2:
                name = f"w{self.names}"
                head = [f"{name} = 0", f"while {name} < n + 1:", f"    {name} += 1"]
            else:
                name, span = choice(
                    [("k", "4"), ("k", "1, 4"), ("k", "3, -1, -1"), ("k", "0, 4, 2"), ("t", "n")]
                )
                if not counters and self.random.random() < 0.15:
                    name, span = "t", "70 + n"
                name += str(self.names)
                head = [f"for {name} in range({span}):"]
            return [indent + line for line in head] + self.block(depth + 1, [*counters, name], 3)
        if kind < 0.32 and depth < 4:
            lines = [f"{indent}if {self.test(counters)}:", *self.block(depth + 1, counters, 2)]
            return lines + choice([[], [f"{indent}else:", *self.block(depth + 1, counters, 2)]])
        if kind < 0.42 and depth > 1:
            jump = choice(["return", *["break", "continue"] * 2 * bool(counters)])
            before = choice([[], self.statement(4, counters)])
            before = [f"{indent}    {line.strip()}" for line in before if len(before) == 1]
            return [f"{indent}if {self.test(counters)}:", *before, f"{indent}    {jump}"]
        value = f"0.5 * math.sin({self.value(counters)})"
        if kind < 0.52 and self.random.random() < 0.5:
            value = choice("abc")
        if kind < 0.52:
            at = self.index(counters)
            return [
                indent + choice([f"sums[{at}] += {value}", f"spv.atomic_add(sums, {at}, {value})"])
            ]
        place, operator = self.place(counters), choice(["=", "=", "+=", "-=", "*="])
        return [
            f"{indent}{place} {operator} {value}{' * 0.1' * (operator in '+= -=' and operator != '=')}"
        ]
