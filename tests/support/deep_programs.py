"""Random programs with long chains and deep nests, as Python and as GLSL that are equivalent.

Each has `work(x, row)`. A test such as `x == 17` is true for one input alone, so that for every
level of a chain some invocation gets that far, and its neighbours do not.
"""

import random

import numpy as np

from tests.support.projects import shader

INPUTS, COLUMNS = 256, 4
MASK = 0xFFFF


class DeepProgram:
    """A random program: `python` has its functions, and `shader` a kernel on `rows`."""

    def __init__(self, seed, length=90):
        self._random, self._length, self._loops = random.Random(seed), length, 0
        helper = self.body(["return"]) if seed % 2 else self.short(["return"], 1)
        work = self.body(["leave"])
        work = [*work, ("set", "s", "helper(x, s, row)"), ("set", "row[0]", "s")]
        self.python = "\n".join(
            [
                "def helper(x, s, row):",
                *_python([*helper, ("return", "s")], 1),
                "def work(x, row):",
                "    s = x",
                *_python(work, 1),
                "",
            ]
        )
        glsl = "\n".join(
            [
                "int helper(int x, int s) {",
                *_glsl([*helper, ("return", "s")]),
                "} void work(int x) { int s = x;",
                *_glsl(work),
                "}",
            ]
        )
        glsl = glsl.replace(", row)", ")").replace("row[", f"a[x * {COLUMNS} + ")
        self.shader = shader("work(int(i));", f"layout(binding = 0) buffer A {{ int a[]; }};{glsl}")

    def rows(self):
        return np.tile(np.arange(1, COLUMNS + 1, dtype=np.int32), (INPUTS, 1))

    def expected(self):
        """The rows after plain Python has worked on them."""
        names, rows = {}, self.rows().tolist()
        exec(self.python, names)
        for x, row in enumerate(rows):
            names["work"](x, row)
        return np.array(rows)

    def pick(self, *choices):
        return self._random.choice(choices)

    def number(self):
        return self._random.randrange(INPUTS)

    def rare(self):
        return self.pick(f"x == {self.number()}", f"(s & 255) == {self.number()}")

    def effect(self):
        """A store cannot become a select, so the driver must keep the branch around it."""
        place = self.pick("s", f"row[{self._random.randrange(1, COLUMNS)}]")
        return "set", place, f"({place} * 3 + s + {self.number()}) & {MASK}"

    def jump(self, jumps):
        kind = self.pick(*jumps)
        return (kind, f"s + {self.number()}") if kind == "return" else (kind,)

    def body(self, jumps):
        """One long construct, perhaps inside loops and branches, with short ones around it."""
        wrapper = self._random.randrange(4)
        if wrapper == 0 and self._loops < 3:
            inner = [*jumps, "break", "continue"] if "break" not in jumps else jumps
            middle = [self.loop(lambda: self.body(inner))]
        elif wrapper == 1:
            arms = [(f"x % 7 != {self._random.randrange(7)}", self.body(jumps))]
            middle = [("if", arms, self.short(jumps, 0))]
        else:
            middle = self.pick(self.jumps, self.chain, self.nest, self.cases, self.junction)(jumps)
        return [*self.short(jumps, 1), *middle, *self.short(jumps, 1)]

    def loop(self, body):
        self._loops += 1
        counter = f"n{self._loops}"
        step = ("set", "s", f"(s + {counter}) & {MASK}")
        return "for", counter, self.pick("3", "(x & 3)", "(x % 3 + 1)"), [step, *body()]

    def short(self, jumps, depth):
        kind = self._random.randrange(8) if depth else 0
        if kind == 1:
            return [("if", [(self.rare(), [self.effect(), self.jump(jumps)])], [])]
        if kind == 2:
            inner = ("if", [("(s & 3) == 1", [self.jump([*jumps, "break", "continue"])])], [])
            return [self.loop(lambda: [inner, self.effect()])]
        return [self.effect()]

    def arm(self, jumps):
        leaves = self._random.random() < 0.15
        return self.short(jumps, self._random.random() < 0.1) + [self.jump(jumps)] * leaves

    def jumps(self, jumps):
        kinds, found = self.pick(jumps, [self.pick(*jumps)]), []
        for _ in range(self._length):
            found += [("if", [(self.rare(), [self.effect(), self.jump(kinds)])], []), self.effect()]
        return found

    def chain(self, jumps):
        arms = [(self.rare(), self.arm(jumps)) for _ in range(self._length)]
        return [("if", arms, self.arm(jumps))]

    def cases(self, jumps):
        labels = self._random.sample(range(INPUTS), self._length)
        allowed = [kind for kind in jumps if kind != "break"]
        return [("switch", [(label, self.arm(allowed)) for label in labels], [self.effect()])]

    def nest(self, jumps):
        """Python allows 100 levels of indentation."""
        found = [self.effect()]
        for _ in range(min(self._length, 84)):
            otherwise = self.arm(jumps) if self._random.random() < 0.3 else []
            after = [self.effect()] * (self._random.random() < 0.3)
            found = [self.effect(), ("if", [(f"x != {self.number()}", found)], otherwise), *after]
        return found

    def junction(self, jumps):
        op, test = self.pick(("and", "!="), ("or", "=="))
        terms = [f"row[{n % COLUMNS}] + x {test} {self.number()}" for n in range(self._length)]
        return [("if", [(f" {op} ".join(terms), self.arm(jumps))], self.arm(jumps))]


def _python(statements, depth):
    pad = "    " * depth
    for kind, *parts in statements:
        if kind == "set":
            yield f"{pad}{parts[0]} = {parts[1]}"
        elif kind == "for":
            yield f"{pad}for {parts[0]} in range({parts[1]}):"
            yield from _python(parts[2], depth + 1)
        elif kind in ("if", "switch"):
            for at, (test, body) in enumerate(parts[0]):
                yield f"{pad}{'elif' if at else 'if'} {'x == ' * (kind == 'switch')}{test}:"
                yield from _python(body, depth + 1)
            if parts[1]:
                yield f"{pad}else:"
                yield from _python(parts[1], depth + 1)
        else:
            yield pad + " ".join(["return" if kind == "leave" else kind, *parts])


def _glsl(statements):
    for kind, *parts in statements:
        if kind == "set":
            yield f"{parts[0]} = {parts[1]};"
        elif kind == "for":
            yield "for (int {0} = 0; {0} < {1}; {0}++) {{".format(*parts)
            yield from (*_glsl(parts[2]), "}")
        elif kind == "if":
            for test, body in parts[0]:
                yield f"if ({test.replace(' and ', ' && ').replace(' or ', ' || ')}) {{"
                yield from (*_glsl(body), "} else")
            yield from ("{", *_glsl(parts[1]), "}")
        elif kind == "switch":
            yield "switch (x) {"
            for label, body in parts[0]:
                yield from (f"case {label}: {{", *_glsl(body), "} break;")
            yield from ("default:", *_glsl(parts[1]), "}")
        else:
            yield " ".join(["return" if kind == "leave" else kind, *parts]) + ";"
