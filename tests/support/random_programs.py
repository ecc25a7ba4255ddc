"""Small random functions in the kernel language, which plain Python can run too."""

import random

TYPES = {"s": "i32", "t": "i32", "u": "u8", "w": "u32"}
LENGTH = 8


class Program:
    """A random `helper(s, t, u, w)` and `work(data, row)`, which leaves its variables in `row`."""

    def __init__(self, seed):
        self._random, self._loops = random.Random(seed), 0
        self._calls_left = 0
        helper = [*self.block(2, is_helper=True), f"return {self.number('i32', 2)}"]
        self._calls_left = 2
        start = ["s, t, u, w = data[0], data[1], u8(data[2]), u32(data[3])"]
        start += [f"cells = row[4:{4 + LENGTH}]"]
        work = [
            *start,
            *self.block(3, is_helper=False),
            "row[0], row[1], row[2], row[3] = s, t, u, i32(w)",
        ]
        self.text = "\n".join(
            [
                f"def helper_{seed}(s, t, u, w, cells):",
                *indented(helper),
                f"def work_{seed}(data, row):",
                *indented(work),
                "",
            ]
        ).replace("HELPER", f"helper_{seed}")

    def pick(self, *choices):
        return self._random.choice(choices)

    def number(self, type, depth):
        if depth == 0:
            return self.pick(*(name for name, its in TYPES.items() if its == type))
        a, b = (self.number(type, self._random.randrange(depth)) for _ in range(2))
        small = self._random.randrange(1, 9)
        forms = [
            lambda: (
                f"({a} {self.pick('+', '-', '*', '//', '%', '&', '|', '^')} {self.pick(b, b, small)})"
            ),
            lambda: f"({a} {self.pick('<<', '>>')} {self.pick(f'({b} & 7)', small)})",
            lambda: f"{self.pick('min', 'max')}({a}, {b})",
            lambda: f"({a} if {self.condition(depth - 1)} else {b})",
            lambda: f"({a} {self.pick('and', 'or')} {b})",
            lambda: f"{self.pick('-', '~', 'abs')}({a})",
            lambda: f"{type}({self.number(self.pick(*TYPES.values()), depth - 1)})",
            lambda: f"{type}(cells[{self.index(depth - 1)}])",
        ]
        if self._calls_left and self._random.random() < 0.1:
            self._calls_left -= 1
            return f"{type}(HELPER({self.number('i32', depth - 1)}, s, u, w, cells))"
        return self.pick(forms[0], *forms)()

    def index(self, depth):
        return self.pick(
            f"{self.number('i32', depth)} % {LENGTH}", "-1", "2", f"{self.number('u8', depth)} & 7"
        )

    def condition(self, depth):
        a, b, c = (self.number(self.pick(*TYPES.values()), depth) for _ in range(3))
        op = self.pick("<", "<=", "==", "!=", ">", ">=")
        if depth and self._random.random() < 0.4:
            return f"({self.condition(depth - 1)} {self.pick('and', 'or', 'and not')} {self.condition(0)})"
        return self.pick(
            f"{a} {op} {b}",
            f"{a} {op} {b} <= {c}",
            f"{a} & 1",
            f"{a} % 3 == 0",
            f"{a} in (1, 2, {b})",
        )

    def block(self, depth, is_helper, in_loop=False):
        count = self._random.randint(1, 2)
        lines = [line for _ in range(count) for line in self.statement(depth, is_helper, in_loop)]
        ends = ["break", "continue"] * in_loop + [f"return {self.number('i32', 1)}"] * is_helper
        if ends and self._random.random() < 0.5:
            lines.insert(0, f"if {self.condition(1)}: {self.pick(*ends)}")
        if ends and depth < 2 and self._random.random() < 0.15:
            lines.append(self.pick(*ends))
        return lines

    def statement(self, depth, is_helper, in_loop):
        name, kind = self.pick(*TYPES), self._random.randrange(8 if depth else 4)
        value = self.number(TYPES[name], 2)
        if kind == 0:
            return [f"{name} {self.pick('=', '+=', '^=', '-=')} {value}"]
        if kind == 1:
            return [f"cells[{self.index(1)}] {self.pick('=', '+=')} {self.number('i32', 2)}"]
        if kind == 2:
            return [f"s, t = t, {self.number('i32', 2)}"]
        if kind == 3:
            return [f"{name} = {value}"]
        if kind < 6:
            lines = [
                f"if {self.condition(1)}:",
                *indented(self.block(depth - 1, is_helper, in_loop)),
            ]
            for word in self.pick([], ["else:"], [f"elif {self.condition(1)}:", "else:"]):
                lines += [word, *indented(self.block(depth - 1, is_helper, in_loop))]
            return lines
        self._loops += 1
        counter, body = f"n{self._loops}", indented(self.block(depth - 1, is_helper, in_loop=True))
        if kind == 6:
            return [
                f"{counter} = 0",
                f"while {counter} < 3 and {self.condition(1)}:",
                f"    {counter} += 1",
                *body,
            ]
        over = self.pick(
            "range(u & 3)",
            "range(5, s % 4, -2)",
            "range(1, 7, 2 + (t & 1))",
            "cells[1:4]",
            "(3, -1)",
            "reversed(cells[s % 8 :][:2])",
        )
        return [f"for {counter} in {over}:", f"    t += i32({counter})", *body]


def indented(lines):
    return [f"    {line}" for line in lines]
