"""The random kernels, on a grid of three axes, with loops that neighbours can often share."""

import numpy as np

from tests.support import random_kernels
from tests.support.random_kernels import UINT

GROUPS, WORKGROUP = (2, 3, 3), (8, 1, 1)
SIZES = (13, 3, 2)
"""What a kernel that tests its place compares it with."""
GIVEN = 64
PLACES = [
    *["gl_GlobalInvocationID"] * 3,
    "uvec3(ID % w, ID / w, 0)",
    "uvec3(int(ID) - int(ID) / int(w) * int(w), int(ID) / int(w), n)",
    "uvec3(ID % 16u, ID / 16u % 3u, ID / 48u)",
]
"""With all but the first, the grid has one axis."""


def launch(kernel, seed):
    """The launcher and its arguments."""
    given = random_kernels.inputs(seed).ravel()[:GIVEN]
    out = np.ones(np.prod(GROUPS) * np.prod(WORKGROUP), np.uint32)
    launcher = kernel[len(out)] if _place(seed) != PLACES[0] else kernel.groups(*GROUPS)
    return launcher, (given, out, seed % 7, 5 + seed % 11)


def _place(seed):
    return PLACES[seed // 4 % len(PLACES)]


class Generator(random_kernels._Generator):
    def __init__(self, seed):
        super().__init__(seed)
        self.place, self.limit = _place(seed), None

    def kernel(self):
        helpers = "".join(self.helper() for _ in range(self.random.randrange(2)))
        self.variables, self.returns = [(a, UINT) for a in "xyz"], None
        self.frozen |= {*"xyz"}
        tests = [f"{a} >= {n}u" for a, n in zip("xyz", SIZES, strict=True) if self.chance(0.5)]
        start = f"if ({' || '.join(tests)}) return;\n" if tests else ""
        for place in ("x", "y", "z", "x + y", "n"):
            type, name = self.choice(self.types), self.name()
            start += f"{type} {name} = {type}(given[{place}]);\n"
            self.variables.append((name, type))
        body = self.statements(2, 2, keep=True) + self.loop(3) + self.statements(2, 2, keep=True)
        end = "".join(self.output(*each) for each in self.variables[3:] if self.chance(0.6))
        flat = f"(z * {GROUPS[1]}u + y) * gl_NumWorkGroups[0] * {WORKGROUP[0]}u + x"
        return f"""#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(local_size_x = {WORKGROUP[0]}) in;
layout(binding = 0) buffer Given {{ uint given[]; }};
layout(binding = 1) buffer Results {{ uint results[]; }};
layout(push_constant) uniform Scalars {{ uint n, w; }};
const uint table[4] = {{1u, 2u, 3u, 4u}};
uint x, y, z;
#define ID gl_GlobalInvocationID.x
#define RESULT results[{flat if self.place == PLACES[0] else "ID"}]
{helpers}
void main() {{
uvec3 place = {self.place};
x = place.x, y = place.y, z = place.z;
{start}{body}{end}RESULT += 1u;
}}
""".replace("gl_LocalInvocationID.x", "gl_WorkGroupID[0]")

    def output(self, name, type):
        lane = f"{name}[{self.random.randrange(type.components)}]" if type.components > 1 else name
        return f"RESULT = RESULT * 31u + uint({lane});\n"

    def jump(self):
        return self.choice(["break;\n", *["continue;\n"] * 3]) if self.loops else super().jump()

    def store(self, _):
        """In place of the store to a table: a convolution."""
        name, k, axis = self.name(), self.name(), self.choice("xxyz")
        at = f"int({axis}) {self.choice('+-')} {k} + {self.random.randint(-2, 2)}"
        limit = self.random.randint(2, 15)
        test, place = self.choice(
            [
                (f"if ({at} < 0 || {at} >= {limit}) continue;", at),
                (f"if (uint({at}) < {limit}u)", f"({at}) * 2 + int({self.choice('xyz')} & 3u)"),
                ("", f"clamp({at}, 0, {limit}) + int({self.choice('xyz')})"),
                ("", f"{at} + 20"),
            ]
        )
        loop = self.choice([f"{k} = 0; {k} < int(n); {k}++", f"{k} = 2; {k} >= -1; {k}--"])
        self.variables.append((name, UINT))
        step = f"{name} = {name} * 7u + given[{place}];"
        return f"uint {name} = 1u; for (int {loop}) {{ {test} {step} }}\n"

    def loop(self, depth):
        """Its limit is the first value that it asks for."""
        self.limit = self.choice(["n", "n", "n", "n + 2u", "3u", "y", "z + n", "x", None])
        return super().loop(depth)

    def value(self, type, depth):
        limit, self.limit = self.limit, None
        return f"({limit})" if limit else super().value(type, depth)

    def leaf(self, type):
        if self.chance(0.1):
            return f"{type}(given[{super().leaf(UINT)} & {GIVEN - 1}u])"
        return super().leaf(type)
