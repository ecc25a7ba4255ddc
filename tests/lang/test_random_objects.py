"""Random programs that alias and change objects give what Python does, or are refused."""

import random

import numpy as np

import spvbuild as spv
from tests.support.python_kernels import kernel_text, module_from

CLASSES = """
import copy
from dataclasses import dataclass
@dataclass
class Cell:
    n: int
@dataclass
class Box:
    cell: Cell
def bump(cell, by):
    if by % 3 == 0:
        return cell.n
    cell.n += by
    return 1
def either(first, second, which):
    for j in range(3):
        if which % 4 == j:
            return Cell(first.n + j) if j else first
    return second
"""
CELLS = ["a", "b", "c", "box.cell"]
STATEMENTS = [
    *["{x}.n += {number}", "total += bump({x}, {number})", "total = total * 3 + {x}.n"] * 3,
    *["{x} = Cell({number})", "{x} = copy.copy({y})", "box = Box(Cell({y}.n))", "{x}.n = {number}"],
    *["{x} = {y}", "{x}, {y} = {y}, {x}", "box = Box({x})", "{x} = either({x}, {y}, {number})"],
]


def block(rng, depth, is_in_loop):
    for _ in range(rng.randint(1, 3) + 2 * (depth == 0)):
        number = rng.choice(["i", "2", "total % 5", "i // 2"])
        if depth < 2 and rng.random() < 0.4:
            is_loop = rng.random() < 0.5
            yield f"for _ in range({number} % 4):" if is_loop else f"if ({number} + i) % 3:"
            yield from (f"    {line}" for line in block(rng, depth + 1, is_in_loop or is_loop))
            if not is_loop and is_in_loop and rng.random() < 0.4:
                yield f"    {rng.choice(['break', 'continue'])}"
        else:
            x, y = rng.sample(CELLS, 2)
            yield rng.choice(STATEMENTS).format(x=x, y=y, number=number)


def program(seed):
    rng = random.Random(seed)
    lines = ["a, b, c, box, total = Cell(i), Cell(10), Cell(20), Box(Cell(30)), i"]
    lines += [*block(rng, 0, False), f"return total, {rng.choice(CELLS)}.n, {rng.choice(CELLS)}.n"]
    return "def work(i):\n" + "".join(f"    {line}\n" for line in lines)


def test_the_device_agrees_with_python(seeds, tmp_path, simulator):
    refused = 0
    for seed in seeds:
        text = program(seed) + kernel_text("out: Array2D[i32]", "out[i] = work(i)")
        module, out = module_from(CLASSES + text, tmp_path), np.zeros((8, 3), np.int32)
        try:
            module.k[8](out)
        except spv.Error as error:
            assert "may have been changed through another name" in str(error), text
            refused += 1
        else:
            assert out.tolist() == [
                [(n + 2**31) % 2**32 - 2**31 for n in module.work(i)] for i in range(8)
            ], text
    assert refused < 0.7 * len(seeds)
