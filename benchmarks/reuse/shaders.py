"""The kernels in GLSL, each with the sizes that it takes from its arrays' shapes."""

from pathlib import Path

_START = """#version 450
layout(local_size_x = 16, local_size_y = 8) in;
layout(binding = 0) readonly buffer A { float a[]; };
layout(binding = 1) readonly buffer B { float b[]; };
layout(binding = 2) writeonly buffer C { float c[]; };
layout(push_constant) uniform P { int w, h, n; };

void main() {
    int x = int(gl_GlobalInvocationID.x), y = int(gl_GlobalInvocationID.y);
    if (x >= w || y >= h) return;
    float total = 0.0;
"""


def _product(a, b):
    return f"""{_START}
    for (int k = 0; k < n; k++) total += a[{a}] * b[{b}];
    c[y * w + x] = total;
}}"""


_CONVOLUTION = f"""{_START}
    for (int j = 0; j < n; j++) {{
        for (int i = 0; i < n; i++) {{
            int row = y + j - n / 2, column = x + i - n / 2;
            if (row >= 0 && row < h && column >= 0 && column < w)
                total += a[row * w + column] * b[j * n + i];
        }}
    }}
    c[y * w + x] = total;
}}"""
_DISTANCES = f"""{_START}
    for (int k = 0; k < n; k++) {{
        float apart = a[y * n + k] - b[x * n + k];
        total += apart * apart;
    }}
    c[y * w + x] = sqrt(total);
}}"""
_ATTENTION = f"""{_START}
    int head = int(gl_GlobalInvocationID.z);
    for (int k = 0; k < n; k++) total += a[(head * h + y) * n + k] * b[(head * w + x) * n + k];
    c[(head * h + y) * w + x] = total / sqrt(float(n));
}}"""

SOURCES = {
    "product_nn": _product("y * n + k", "k * w + x"),
    "product_nt": _product("y * n + k", "x * n + k"),
    "product_tn": _product("k * h + y", "k * w + x"),
    "product_tt": _product("k * h + y", "x * n + k"),
    "convolution": _CONVOLUTION,
    "distances": _DISTANCES,
    "n_body": (Path(__file__).parents[1] / "six" / "n_body.comp").read_text(),
    "attention": _ATTENTION,
}


def sizes(name, grid, arrays):
    if name == "n_body":
        return grid
    inner = len(arrays[1]) if name == "convolution" else arrays[0].shape[-1]
    return (*grid[:2], len(arrays[0]) if name.startswith("product_t") else inner)
