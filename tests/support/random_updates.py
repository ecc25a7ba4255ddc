"""Kernels that update an array at random indices, with the totals that `np.add.at` gives."""

import random
from itertools import product
from typing import NamedTuple

import numpy as np

LENGTH = 2048
_FACTORS = ["1", "1", "2", "3", "4", "8", "16", "p", "p", "q", "p * q", "-1", "-2", "(p + 1)"]
_LOOPS = [
    "range(2)",
    "range(4)",
    "range(p)",
    "range(1, q)",
    "range(x, 20, 8)",
    "range(x, 30, q)",
    "range(x, 40, width)",
    "range(x * p, x * p + q)",
    "range(x * 4, min(x * 4 + 4, 30))",
    "range(3, -1, -1)",
    "range(y, 5)",
]
_GUARDS = ["x == 0", "y == 1", "x < 1", "x < p", "x % 4 == 0", "x == y", "x % p == 1", "x + y != 3"]


class Case(NamedTuple):
    body: str
    """In `x`, `y`, `width`, `p` and `q`. It adds 1 to elements of `a`."""
    launches: list[tuple[int, int, int, int]]
    """The grid's width and height, `p` and `q`."""


def random_case(seed):
    rng, lines = random.Random(seed), []
    names = rng.choice([["x"], ["x", "y"], ["x", "y"]])
    lines.append(f"{', '.join(names)} = spv.global_id.{''.join(names)}")
    lines += ["y = 0"] * (len(names) == 1) + ["width = spv.grid_size.x"]
    depth, index = 0, ""
    if rng.random() < 0.4:
        lines.append(f"for k in {rng.choice(_LOOPS)}:")
        names, depth = rng.choice([[*names, "k"], [*names[1:], "k"], names]), 1
    if rng.random() < 0.25:
        lines.append(f"{'    ' * depth}if {rng.choice(_GUARDS)}:")
        depth += 1
    for _ in range(rng.choice([1, 1, 2])):
        is_near = index and rng.random() < 0.7
        index = f"{index} + {rng.choice(['1', '2', 'p', '500'])}" if is_near else _index(rng, names)
        lines.append(f"{'    ' * depth}a[{LENGTH // 2} + {index}] += 1")
    sizes = [(rng.choice([1, 2, 3, 4, 8, 9]), rng.choice([1, 2, 3])) for _ in range(5)]
    launches = [
        (w, h if "y = 0" not in lines else 1, rng.choice([0, 1, 2, w - 1, w, w]), rng.randint(1, 5))
        for w, h in sizes
    ]
    return Case("\n".join(lines), launches)


def _index(rng, names):
    terms = [f"{rng.choice(_FACTORS)} * {part}" for name in names for part in _parts(rng, name)]
    total = " + ".join(terms)
    return rng.choice([total] * 8 + [f"({total}) // 2", f"({total}) % 16", f"(({total}) ^ 5)"])


def _parts(rng, name):
    divisor = rng.choice(["2", "4", "3", "p", "q"])
    split = [f"({name} // {divisor})", f"({name} % {divisor})"]
    others = [split, split, split[:1], split[1:], [f"max({name} - 1, 0)"], [f"min({name}, q)"]]
    return rng.choice([[name]] * 12 + others + [[f"({name} * {name})"], [f"({name} ^ p)"]])


def expected(case, width, height, p, q):
    """Runs the body as Python, noting each index."""
    indices = []
    lines = [line for line in case.body.split("\n") if "spv." not in line]
    text = "\n".join(lines).replace("a[", "note(").replace("] += 1", ")")
    code = compile(text, "case", "exec")
    for x, y in product(np.arange(width), np.arange(height)):
        values = {"x": x, "y": y, "width": width, "p": np.int64(p), "q": np.int64(q)}
        with np.errstate(divide="ignore"):
            exec(code, {**values, "note": indices.append})
    totals = np.zeros(LENGTH, np.int32)
    if not all(0 <= index < LENGTH for index in indices):
        return None
    np.add.at(totals, np.array(indices, int), 1)
    return totals
