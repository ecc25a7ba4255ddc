"""Seeded random kernels full of index arithmetic, each with a twin that checks itself in GLSL.

The twin goes through no pass, so it is an oracle that shares nothing with the proofs. It records
the greatest index used with each array, and touches no memory out of bounds.
"""

import random

ARRAYS = ["a", "b", "c"]
SHARED = 12
SCALARS = ["n", "m", "k", "s"]
EDGES = [0, 1, 0x7FFFFFFF, 0x80000000, 0xFFFFFFF0, 0xFFFFFFFF, 0x10000, 0x40000000]

_TEMPLATE = """#version 450
layout(local_size_x = 4, local_size_y = 2) in;
layout(binding = 0) buffer A {{ uint a[]; }};
layout(binding = 1) buffer B {{ uint b[]; }};
layout(binding = 2) buffer C {{ uint c[]; }};
layout(binding = 3) buffer D {{ uint data[16]; uint seen[9]; }};
layout(push_constant) uniform P {{ uint n; uint m; uint k; int s; }};
layout(constant_id = 0) const uint N = 3;
shared uint t[{shared}];
{touch}
void main() {{
uint x = gl_GlobalInvocationID.x, y = gl_GlobalInvocationID.y;
uint lx = gl_LocalInvocationID.x, gx = gl_WorkGroupID.x, all = gl_NumWorkGroups.x * 4u;
int iterations = 0;
{body}}}
"""
# The call hides a constant index that is out of range from the compiler, which would reject it.
_REAL = """int same(int j) { return j; } uint same(uint j) { return j; }
#define TOUCH(array, number, index) atomicOr(array[same(index)], 0u)
#define ITERATION"""
_TWIN = """#define TOUCH(array, number, index) (atomicMax(seen[number], uint(index)), seen[4 + number] = 1u)
#define ITERATION if (++iterations > 300) { seen[8] = 1u; return; }"""


def kernels(seed):
    """The source of a random kernel, and that of its twin."""
    body = _Generator(seed).statements(3, 3)
    return [_TEMPLATE.format(shared=SHARED, touch=touch, body=body) for touch in (_REAL, _TWIN)]


def launch(generator):
    """Random workgroup counts and scalars: mostly small, and sometimes at a type's limit."""

    def scalar():
        return (
            generator.choice(EDGES)
            if generator.random() < 0.08
            else max(generator.randint(-1, 9), 0)
        )

    signed = generator.choice(
        [scalar(), -generator.randint(1, 4)] if generator.random() < 0.3 else [scalar()]
    )
    grid = (generator.randint(1, 3), generator.randint(1, 3))
    return grid, [scalar(), scalar(), scalar(), (signed + 2**31) % 2**32 - 2**31]


class _Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.choice, self.chance = self.random.choice, lambda p: self.random.random() < p
        self.type = self.choice(["uint", "uint", "int"])
        self.names, self.variables = 0, ["x", "y", "x", "lx", "gx"]

    def name(self):
        self.names += 1
        return f"v{self.names}"

    def cast(self, text):
        return f"{self.type if self.chance(0.93) else self.choice(['int', 'uint'])}({text})"

    def fixed(self):
        """An expression whose value is known at launch."""
        length = f"{self.choice(ARRAYS)}.length()"
        one = self.cast(self.choice([*SCALARS, *SCALARS, "N", length, *map(str, (1, 2, 3, 4, 8))]))
        if self.chance(0.25):
            return f"({one} {self.choice('+-*')} {self.cast(self.choice([*SCALARS, '1', '2']))})"
        return one

    def variable(self):
        return self.cast(self.choice(self.variables[-3:] if self.chance(0.7) else self.variables))

    def value(self, depth):
        if not depth or self.chance(0.3):
            return self.variable() if self.chance(0.85) else self.fixed()
        a, b, fixed = self.value(depth - 1), self.value(depth - 1), self.fixed()
        one, divisor = self.cast(1), f"max(uint({fixed}), 1u)"
        chosen = self.choice(
            [
                *(f"{a} + {b}", f"{a} - {b}", f"{a} + {fixed}", f"{a} - {one}", f"{a} + {one}"),
                *(f"{a} * {fixed} + {b}", f"{a} * {fixed} + {b}", f"{fixed} - {one} - {a}"),
                *(f"uint({a}) / {divisor}", f"uint({a}) % {divisor}", f"{a} / {self.cast(3)}"),
                f"uint({a}) - uint({a}) / {divisor} * {divisor}",
                *(
                    f"min({a}, {fixed} - {one})",
                    f"max({a}, {b})",
                    f"min({a}, {b})",
                    f"abs(int({a}))",
                ),
                f"clamp(int({a}), 0, max(int({fixed}) - 1, 0))",
                *(f"{a} & {self.cast(self.choice([3, 7, -4]))}", f"{a} & ({fixed} - {one})"),
                *(
                    f"{a} | {b}",
                    f"{a} ^ {b}",
                    f"{a} >> 1",
                    f"{a} << 2",
                    f"{a} >> (uint({fixed}) & 31u)",
                ),
                f"{a} < {fixed} ? {a} : {b}",
                f"data[uint({a}) & 15u]",
            ]
        )
        return self.cast(chosen)

    def condition(self, depth=1):
        if depth and self.chance(0.35):
            a, b = self.condition(depth - 1), self.condition(depth - 1)
            return self.choice([f"({a} && {b})", f"({a} && {b})", f"({a} || {b})", f"!{a}"])
        left = self.variable() if self.chance(0.6) else self.value(1)
        right = self.fixed() if self.chance(0.7) else self.choice([self.variable(), self.cast(0)])
        return f"({left} {self.choice(['<', '<', '<', '<=', '>', '>=', '!=', '=='])} {right})"

    def statements(self, count, depth):
        before = self.variables[:]
        text = "".join(self.statement(depth) for _ in range(self.random.randint(1, count)))
        text += self.touch() if "TOUCH" not in text else ""
        self.variables = before
        return text

    def statement(self, depth):
        nested = (
            [self.branch, self.branch, self.loop, self.loop, self.leave, self.switch]
            if depth
            else []
        )
        return self.choice([self.touch, self.declare, *nested])(depth)

    def touch(self, _=None):
        number = self.choice([0, 0, 1, 1, 2, 2, 3])
        return f"TOUCH({[*ARRAYS, 't'][number]}, {number}, {self.value(2)});\n"

    def declare(self, _):
        name, value = self.name(), self.value(2)
        text = f"{self.type} {name} = {self.type}({value});\n"
        self.variables.append(name)
        if self.chance(0.3):
            text += f"if {self.test()} {name} = {self.type}({self.value(1)});\n"
        return text

    def test(self):
        return f"({self.condition()})"

    def branch(self, depth):
        otherwise = f"else {{\n{self.statements(1, depth - 1)}}}\n" if self.chance(0.2) else ""
        return f"if {self.test()} {{\n{self.statements(2, depth - 1)}}}\n{otherwise}"

    def switch(self, depth):
        cases = [
            f"case {n}u: {{\n{self.statements(1, depth - 1)}}}{' break;' * self.chance(0.7)}\n"
            for n in (1, 3)
        ]
        return f"switch (uint({self.variable()})) {{\ncase 0u: {''.join(cases)}}}\n"

    def leave(self, _):
        return f"if (!{self.condition()}) return;\n"

    def loop(self, depth):
        i, cursor, type = self.name(), self.name(), self.type
        start = f"{type}({self.choice(['0', '0', '1', self.variable(), self.fixed()])})"
        end = f"{type}({self.fixed() if self.chance(0.75) else self.value(1)})"
        step = f"{type}({self.choice(['1', '1', '1', '2', '3', '4', 'all', self.fixed()])})"
        text = f"{type} {i} = {start}, {cursor} = {type}({self.value(1)});\n"
        move = self.choice(
            [
                "",
                f"{cursor} += {type}({self.fixed()});",
                f"{cursor} += {type}({self.variable()});",
                f"if {self.test()} {cursor}++;",
            ]
        )
        self.variables += [cursor, i]
        jump = f"if {self.test()} {self.choice(['break', 'continue'])};\n" * self.chance(0.4)
        early = self.chance(0.4)
        body = f"{{ ITERATION\n{jump * early}{self.statements(2, depth - 1)}{jump * (not early)}{move}}}\n"
        return text + self.choice(
            [
                *[f"for (; {i} < {end}; {i} += {step}) {body}"] * 4,
                f"for (; {i} <= {end}; {i}++) {body}",
                f"for (; {i} != {end}; {i}++) {body}",
                f"for (; {i} + {type}(3) < {end}; {i} += {step}) {body}",
                f"for ({i} = {end}; {i} > {start}; {i} -= {step}) {body}",
                f"for ({i} = {end} - {type}(1); {i} >= {start}; {i}--) {body}",
                f"for ({i} = {end}; {i}-- != {type}(0);) {body}",
                f"for ({i} = {end}; {i} > {type}(0); {i} >>= 1) {body}",
                f"for ({i} = {type}(1); {i} < {end}; {i} *= {type}(2)) {body}",
                f"do {body} while (++{i} < {end});\n",
            ]
        )
