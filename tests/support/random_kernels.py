"""Seeded random GLSL kernels with no undefined behaviour, and their inputs.

Floats hold small whole numbers only, so that their results are exact in any order.
"""

import random
from typing import NamedTuple

import numpy as np

INVOCATIONS = 64
INPUTS = 6
OUTPUTS = 8
EDGES = [0, 1, 2, 3, 7, 8, 15, 16, 31, 100, 127, 128, 255, 256, 32767, 32768, 65535]
EDGES += [0x7FFFFFFF, 0x80000000, 0xFFFFFFF0, 0xFFFFFFFE, 0xFFFFFFFF]


class Type(NamedTuple):
    signed: bool
    width: int
    components: int = 1

    def __str__(self):
        if self.components > 1:
            return f"{'i' if self.signed else 'u'}{self.width}vec{self.components}"
        return f"{'' if self.signed else 'u'}int{self.width}_t"

    @property
    def scalar(self):
        return self._replace(components=1)


UINT = Type(False, 32)


def inputs(seed):
    generator = np.random.default_rng(seed)
    shape = (INVOCATIONS, INPUTS)
    kinds = [generator.choice(EDGES, shape), generator.integers(0, 12, shape)]
    kinds.append(generator.integers(0, 1 << 32, shape))
    return np.choose(generator.integers(0, 3, shape), kinds).astype(np.uint32)


def results(built, seed):
    out = np.zeros((INVOCATIONS, OUTPUTS), np.uint32)
    built[INVOCATIONS](inputs(seed), out, seed % 9)
    return out


def kernel(seed):
    return _Generator(seed).kernel()


class _Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.choice, self.chance = self.random.choice, lambda p: self.random.random() < p
        self.types = [UINT, Type(True, 32), self.any_type(), self.any_type()]
        self.helpers, self.names = [], 0
        self.variables, self.frozen, self.returns, self.loops = [], set(), None, 0

    def any_type(self):
        return Type(self.chance(0.5), self.choice([8, 16, 32, 64]), self.choice([1, 1, 2, 3, 4]))

    def name(self):
        self.names += 1
        return f"v{self.names}"

    def kernel(self):
        helpers = "".join(self.helper() for _ in range(self.random.randrange(3)))
        self.variables, self.returns = [("id", UINT)], None
        self.frozen.add("id")
        start = ""
        for index in range(INPUTS):
            type, name = self.choice(self.types), self.name()
            start += f"{type} {name} = {type}(given[id * {INPUTS} + {index}]);\n"
            self.variables.append((name, type))
        body = self.statements(self.random.randint(4, 8), 3, keep=True)
        end = "".join(self.output(name, type) for name, type in self.variables)
        return f"""#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(local_size_x = {INVOCATIONS // 2}) in;
layout(binding = 0) buffer Given {{ uint given[]; }};
layout(binding = 1) buffer Results {{ uint results[]; }};
layout(push_constant) uniform Scalars {{ uint n; }};
uint table[4] = {{1u, 2u, 3u, 4u}};
{helpers}
void main() {{
uint id = gl_GlobalInvocationID.x;
{start}{body}{end}}}
"""

    def helper(self):
        name, self.returns = self.name(), self.choice(self.types)
        self.variables = [(self.name(), self.choice(self.types)) for _ in range(2)]
        (first, a), (second, b) = self.variables
        body = self.statements(self.random.randint(1, 3), 2)
        text = f"{self.returns} {name}({a} {first}, inout {b} {second}) {{\n"
        text += f"{body}return {self.value(self.returns, 2)};\n}}\n"
        self.helpers.append((name, self.returns, a, b))
        return text

    def output(self, name, type):
        slot = f"results[gl_GlobalInvocationID.x * {OUTPUTS} + {self.random.randrange(OUTPUTS)}]"
        parts = (
            [f"{name}[{part}]" for part in range(type.components)]
            if type.components > 1
            else [name]
        )
        parts += [f"{part} >> 32" for part in parts if type.width == 64]
        return "".join(f"{slot} = {slot} * 31u + uint({part});\n" for part in parts)

    def statements(self, count, depth, keep=False):
        before = self.variables[:]
        text = "".join(self.statement(depth) for _ in range(count))
        if not keep:
            self.variables = before
        return text

    def block(self, depth):
        body = self.statements(self.random.randint(1, 3), depth - 1)
        return f"{{\n{body}{self.jump() if self.chance(0.2) else ''}}}\n"

    def jump(self):
        leave = f"return {self.value(self.returns, 1) if self.returns else ''};\n"
        return self.choice([leave, *["break;\n", "continue;\n"] * bool(self.loops)])

    def statement(self, depth):
        simple = [self.declare, self.assign, self.assign, self.emit, self.store, self.call]
        nested = [self.branch, self.branch, self.loop, self.switch] if depth else []
        return self.choice(simple + nested)(depth)

    def declare(self, _):
        type, name = self.choice(self.types), self.name()
        value = self.constant(type) if self.chance(0.3) else self.value(type, 3)
        self.variables.append((name, type))
        return f"{type} {name} = {value};\n"

    def assign(self, depth):
        free = [variable for variable in self.variables if variable[0] not in self.frozen]
        name, type = self.choice(free)
        if type.components > 1 and self.chance(0.4):
            name, type = f"{name}[{self.random.randrange(type.components)}]", type.scalar
        return f"{name} {self.choice(['=', '=', '+=', '^='])} {self.value(type, 3)};\n"

    def emit(self, _):
        return self.output(*self.choice(self.variables))

    def store(self, _):
        return f"table[{self.value(UINT, 1)} & 3u] = {self.value(UINT, 2)};\n"

    def call(self, depth):
        if not self.helpers:
            return self.declare(depth)
        helper, returns, a, b = self.choice(self.helpers)
        changed, result = self.name(), self.name()
        text = f"{b} {changed} = {self.value(b, 1)};\n"
        text += f"{returns} {result} = {helper}({self.value(a, 2)}, {changed});\n"
        self.variables += [(changed, b), (result, returns)]
        return text

    def branch(self, depth):
        otherwise = f"else {self.block(depth)}" if self.chance(0.4) else ""
        return f"if ({self.condition(2)}) {self.block(depth)}{otherwise}"

    def switch(self, depth):
        labels = [f"case {n}u" for n in self.random.sample(range(4), 2)] + ["default"]
        text = f"switch ({self.value(UINT, 1)} & 3u) {{\n"
        for label in labels:
            text += f"{label}: {self.block(depth)}{'break;' * self.chance(0.7)}\n"
        return text + "}\n"

    def loop(self, depth):
        type = Type(self.chance(0.5), self.choice([8, 32, 32, 32]))
        k, limit = self.name(), f"{type}({self.value(UINT, 1)} & 7u)"
        bound, start = self.name(), self.choice([0, 0, 1, 3])
        self.frozen |= {k, bound}
        self.variables += [(k, type), (bound, type)]
        self.loops += 1
        body = self.block(depth)
        self.loops -= 1
        step = f"{type}({self.choice([1, 1, 2, 3])})"
        loop = self.choice(
            [
                f"for (; {k} < {bound}; {k} += {step}) {body}",
                f"for (; {k} <= {bound}; {k}++) {body}",
                f"for ({k} = {bound}; {k} != {type}(0); {k}--) {body}",
                f"for ({k} = {type}(0); {k} != {bound}; {k}++) {body}",
                f"for ({k} = {bound}; {k}-- > {type}(0);) {body}",
                f"for ({k} = {type}(16); {k} > {type}(0); {k} >>= 1) {body}",
                f"for ({k} = ~{bound}; {k} > {type}(9); {k} += {step}) {body}",
                f"do {body} while (++{k} < {bound});\n",
                f"do {body} while (false);\n",
            ]
        )
        return f"{type} {k} = {type}({start}), {bound} = {limit};\n{loop}"

    def condition(self, depth):
        if depth and self.chance(0.35):
            a, b = self.condition(depth - 1), self.condition(depth - 1)
            return self.choice([f"({a} && {b})", f"({a} || {b})", f"!{a}", f"({a} != {b})"])
        name, type = self.choice(self.variables)
        a = name if self.chance(0.6) else self.value(type, 1)
        b = self.constant(type) if self.chance(0.5) else self.value(type, 1)
        if type.components > 1:
            compare = self.choice(["lessThan", "greaterThanEqual", "equal", "notEqual"])
            return f"{self.choice(['any', 'all'])}({compare}({a}, {b}))"
        return f"({a} {self.choice(['<', '<', '<=', '>', '>=', '==', '!='])} {b})"

    def constant(self, type):
        if type.components > 1 and self.chance(0.5):
            return (
                f"{type}({', '.join(self.constant(type.scalar) for _ in range(type.components))})"
            )
        number = self.choice(EDGES if self.chance(0.4) else [0, 1, 1, 2, 3, 4, 5, 8])
        return f"{type}(int({number}u))"

    def leaf(self, type):
        alike = [name for name, its in self.variables if its == type]
        if alike and self.chance(0.6):
            return self.choice(alike[-4:])
        if self.chance(0.5):
            return self.constant(type)
        name, its = self.choice(self.variables)
        if its.components > 1:
            name = f"{name}[{self.random.randrange(its.components)}]"
        return f"{type}({self.choice([name, name, name, 'n', 'gl_LocalInvocationID.x'])})"

    def value(self, type, depth):
        if not depth or self.chance(0.15):
            return self.leaf(type)
        a, b = self.value(type, depth - 1), self.value(type, depth - 1)
        top, small = f"{type}({type.width - 1})", f"{type}({self.choice([1, 2, 3, 4, 8, 10])})"
        divisor = small if self.chance(0.6) else f"(({b} & {type}(15)) + {type}(1))"
        count = (
            f"{type}({self.random.randrange(type.width)})" if self.chance(0.6) else f"({b} & {top})"
        )
        positive = f"({a} & {type}(127))" if type.signed else a
        floats = f"vec{type.components}" if type.components > 1 else "float"
        whole = f"{floats}({a} & {type}(7))"
        parts = ", ".join(self.leaf(type.scalar) for _ in range(type.components))
        swizzle = "".join(self.choice("xyzw"[: type.components]) for _ in range(type.components))
        options = [
            *(f"({a} {operator} {b})" for operator in "++--*&&|^"),
            f"(({a} + {b}) - {self.choice([a, b])})",
            f"({a} / {divisor})",
            f"({positive} % {divisor})",
            f"({positive} - {positive} / {divisor} * {divisor})",
            f"({a} << {count})",
            f"({a} >> {count})",
            f"({self.choice('-~')}{a})",
            f"{self.choice(['min', 'max'])}({a}, {b})",
            f"clamp({a}, {type}(1), {type}(10) + {small})",
            f"abs({a})" if type.signed else f"({a} & {small})",
            f"(@ ? {a} : {b})",
            f"{type}({whole} * {floats}(3.0) + {floats}({self.constant(type)} & {type}(7)))",
            f"{type}({self.choice(['bitCount', 'findMSB', 'findLSB'])}({self.leaf(UINT)}))",
            f"{type}(table[{self.leaf(UINT)} % 4u])",
            f"{type}({parts})",
            f"{a}.{swizzle}" if type.components > 1 else f"{type}(@)",
        ]
        chosen = self.choice(options)
        return chosen.replace("@", self.condition(0)) if "@" in chosen else chosen
