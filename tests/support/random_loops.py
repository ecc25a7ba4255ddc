"""Seeded GLSL kernels with short loops, which neighbours leave in different iterations.

Drivers reshape a short loop in ways that a long one, as in `random_kernels`, seldom meets.
"""

import random

from tests.support.projects import shader

_STEPS = """x += 3; x = x * 3 + y; x = ~x; y = x; y ^= x >> 1; x = -y; x = min(x + 2, 9);
    x = findMSB(x) + 9; x = int(f); x = b ? y : 2; x = v.y; x += int(a[64 + (k & 7)]); b = !b;
    b = x < y; b = b != c.y; f = abs(f - 3); f = float(x & 15); f += 1; v += 1; v = ~v; v = v.yx;
    w = v; v.y = x; v = ivec2(v.y, v.x + v.y); w += v * 2; c = not(c); c = lessThan(v, w);
    g = g.yx; g += f; r.p += r.q; r = R(r.q, r.p + 1); t[0] = t[1]; t[1] += x"""
_TESTS = ["(x & 3) == 1", "b", "v.x > 6", "k == i % 3", "f > 4"]
_LOOPS = [
    "for (; k < {iterations}; k++) {{ {body} }}",
    "for (; k < {iterations}; k++, {step}) {{ {body} }}",
    "while (k++ < {iterations}) {{ {body} }}",
    "do {{ {body} }} while (++k < {iterations});",
    "for (;; k++) {{ {step}; if (k >= {iterations}) break; {body} }}",
]
_START = """int x = {0}, y = x + 2; bool b = x > 1; float f = x; ivec2 v = ivec2(x, y), w = v + 4;
    bvec2 c = bvec2(b, !b); vec2 g = vec2(v); R r = R(x, 5); int t[2] = {{x, 1}}; uint k = 0;"""
_RESULTS = ["x", "y", "b", "f", "v.x", "v.y", "w.y", "c.y", "g.x", "r.p", "t[0]", "k"]
_DECLARATIONS = "struct R { int p, q; }; layout(binding = 0) buffer A { uint a[]; };"


def kernel(seed):
    """A random kernel, which writes 64 words and reads the 8 after them."""
    rng = random.Random(seed)
    code = _loop(rng)
    if rng.random() < 0.3:
        code = f"if (i != 5) {{ {code} }}"
    results = "".join(f"a[i] = a[i] * 31 + int({name});" for name in rng.sample(_RESULTS, 8))
    return shader(_START.format(rng.choice(["1", "int(i)"])) + code + results, _DECLARATIONS)


def _loop(rng):
    body = "".join(_statement(rng) for _ in range(rng.randint(1, 3)))
    loop = rng.choice(_LOOPS).format(
        iterations=rng.choice(["i % 8", "a[64 + i % 8]", "a[70]"]), body=body, step=_step(rng)
    )
    if rng.random() < 0.3:
        iterations = rng.choice(["2", "a[67]", "i % 3"])
        return f"for (uint j = 0; j < {iterations}; j++) {{ k = 0; {loop} {_step(rng)}; }}"
    return loop


def _statement(rng):
    if rng.random() < 0.75:
        return f"{_step(rng)};"
    return f"if ({rng.choice(_TESTS)}) {rng.choice(['break', 'continue', _step(rng)])};"


def _step(rng):
    return rng.choice(_STEPS.split(";")).strip()
