"""Seeded Python kernels that mix the loop nests that schedules look for, at ragged sizes.

Floats hold small whole numbers only, so that their results are exact in any order.
"""

import random

import numpy as np

from tests.support.python_kernels import dtype_of

SIDE, BINS = 144, 19
"""No index reaches the side of an array."""


class Nest:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.choice, self.chance = self.random.choice, lambda p: self.random.random() < p
        self.given, self.type = self.choice(
            [("i32", "i32")] * 3 + [("f32", "f32")] * 3 + [("i8", "i32"), ("f16", "f32")]
        )
        self.axes = self.choice(["x", "x", "xy", "xy", "xy", "xyz"])
        self.is_flat = len(self.axes) > 1 and self.chance(0.3)
        self.values, self.counters = [], []
        extents = [self.choice([1, 7, 33, 64, 67]), self.choice([1, 5, 18, 35]), 2]
        self.extents = extents[: len(self.axes)]
        self.text = self.kernel()

    def launch(self, kernel):
        """The launcher and its arguments."""
        generator = np.random.default_rng(self.random.getrandbits(32))
        a, b, flat = generator.integers(-3, 4, (3, 2, SIDE, SIDE)).astype(dtype_of(self.given))
        out, rows = np.ones((2, 2, SIDE, SIDE), dtype_of(self.type))
        sums, tops = np.ones((2, BINS), dtype_of(self.type))
        w, h = [*self.extents, 1][:2]
        sizes = w, h, self.choice([0, 1, 3, 16, 21, 37]), self.choice([1, 2, 5]), SIDE
        grid = int(np.prod(self.extents)) if self.is_flat else tuple(self.extents)
        return kernel[grid], (a, b, flat.ravel(), out, rows, sums, tops, *sizes)

    def kernel(self):
        if self.is_flat:
            lines = ["x, y, z = i % w, i // w % h, i // (w * h)"]
            lines = ["y, x = divmod(i, w)", "z = 0"] if self.axes == "xy" else lines
        else:
            ids = (f"global_id.{axis}" if axis in self.axes else "0" for axis in "xyz")
            lines = [f"x, y, z = {', '.join(ids)}"]
        if self.chance(0.25):
            lines += [f"if {self.choice(['x > y + 9', 'x % 3 == 1', 'x >= w - 2'])}:", "    return"]
        for _ in range(self.choice([0, 0, 1, 2])):
            lines += self.declared(self.term())
        for _ in range(self.choice([0, 1, 1, 1, 2, 3])):
            lines += self.choice([self.loop] * 4 + [self.whole_array])()
        lines += self.declared(self.term()) + self.output(" + ".join(self.values))
        given, type = self.given, self.type
        return f"""@kernel(fastmath={self.chance(0.5)})
def k(
    a: Array3D[{given}], b: Array3D[{given}], flat: Array[{given}],
    out: Array3D[{type}], rows: Array3D[{type}], sums: Array[{type}], tops: Array[{type}],
    w: int, h: int, n: int, m: int, side: int,
) -> None:
    i = global_id.x
""" + "".join(f"    {line}\n" for line in lines)

    def declared(self, value):
        self.values.append(f"v{len(self.values)}")
        return [f"{self.values[-1]} = {self.type}({value})"]

    def load(self):
        x, y = self.choice(["xy", "yx"]) if "y" in self.axes else self.choice(["xx", "xx", "yx"])
        if not self.counters:
            places = [(y, x), (x, y), (f"{y} + 1", x), ("0", x)]
        else:
            j, k = self.counters[0], self.counters[-1]
            places = [(x, k), (x, k), (k, x), (j, k), (k, "1"), (x, f"2 * {k} + 1")]
            places += [(f"y + {j}", f"x + {k}"), ("y", f"x - {k} + 40")]
        row, column = self.choice(places)
        flat = f"flat[(z * side + {row}) * side + {column}]"
        loads = [f"a[z, {row}, {column}]", f"b[0][{row}][{column}]", flat]
        return f"{self.type}({self.choice(loads)})"

    def term(self):
        a, b = self.load(), self.load()
        earlier = f"min(abs({self.choice(self.values)}), 3)" if self.values else "2"
        forms = [a, f"{a} * {b}", f"{a} * {b}", f"abs({a} - {b})", f"max({a}, {b}) * {earlier}"]
        return self.choice([*forms, f"({a} if {b} > 0 else {earlier})"])

    def whole_array(self):
        x, y = self.choice(["xy", "yx"])
        if self.given != self.type:
            return self.loop()
        one, other = f"a[z, {x}, :n]", self.choice([f"b[0, :n, {y}]", f"b[1, {y}, :n]"])
        return self.declared(self.choice([f"{one} @ {other}", f"{one}.sum()", f"{other}.sum()"]))

    def loop(self):
        lines = [line for _ in range(self.choice([1, 1, 2])) for line in self.declared(1)]
        carried, self.values = self.values[-len(lines) :], self.values[: -len(lines)]
        ranges = ["n"] * 6 + ["5", "1, n, 2", "n - 1, -1, -1", "min(y, n)", "min(x, n)"]
        ranges = [self.choice(ranges)] if self.chance(0.75) else ["m", self.choice(["m", "n"])]
        for depth, each in enumerate(ranges):
            self.counters.append("jk"[depth - len(ranges)])
            lines.append(f"{'    ' * depth}for {self.counters[-1]} in range({each}):")
        body = [line for name in carried for line in self.update(name)]
        if self.chance(0.15):
            jump = self.choice(["continue", "continue", "break", "return"])
            body = [f"if {self.load()} > 2:", f"    {jump}", *body]
        if self.axes == "x" and self.chance(0.4):
            body.append(f"rows[0, x, k] {self.choice(['=', '+='])} {self.choice([*carried, 'k'])}")
        if self.chance(0.1):
            body += self.atomic(self.term())
        self.values += carried
        self.counters = []
        return lines + ["    " * len(ranges) + line for line in body]

    def update(self, name):
        term = self.term()
        return self.choice(
            [
                *[[f"{name} += {term}"]] * 4,
                [f"{name} = {self.choice(['min', 'max'])}({name}, {term})"],
                [f"{name} = {term} - {name}"],
                [f"if {term} > 0:", f"    {name} += {self.load()}"],
                [f"if {term} > {name}:", f"    {name} = {self.type}(k)"],
            ]
        )

    def atomic(self, value):
        place = self.choice(["0", "y % 19", "x % 19", f"int(abs({self.load()}))"])
        update = self.choice(["atomic_add(sums", "atomic_add(sums", "atomic_max(tops"])
        return [f"{update}, {place}, {self.type}(min(abs({value}), 9)))"]

    def output(self, value):
        stores = [f"out[z, y, x] = {value}", f"out[z, y, x] += {value}", f"out[z, x, y] = {value}"]
        return self.atomic(value) if self.chance(0.2) else [self.choice(stores)]
