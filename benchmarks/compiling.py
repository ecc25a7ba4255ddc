"""How long a 50-line kernel takes to compile just in time and run, with every cache cold."""

import statistics
import tempfile
import textwrap
import time
from pathlib import Path

from benchmarks.common import print_table
from benchmarks.processes import in_own_process

ROUNDS = 7
BODY = """
h = height.shape[0]
w = height.shape[1]
total = 0.0
weights = 0.0
centre = height[y, x]
for dy in range(-2, 3):
    for dx in range(-2, 3):
        v = min(max(y + dy, 0), h - 1)
        u = min(max(x + dx, 0), w - 1)
        change = height[v, u] - centre
        weight = M.exp(-change * change * SHARPNESS - (dx * dx + dy * dy) * 0.2)
        total = total + weight * height[v, u]
        weights = weights + weight
smooth = total / weights
gx = 0.0
gy = 0.0
if 0 < x < w - 1:
    gx = (height[y, x + 1] - height[y, x - 1]) * 0.5
if 0 < y < h - 1:
    gy = (height[y + 1, x] - height[y - 1, x]) * 0.5
length = M.sqrt(gx * gx + gy * gy + 1.0)
light_x = M.cos(angle) * 0.7
light_y = M.sin(angle) * 0.7
diffuse = (0.7 - gx * light_x - gy * light_y) / length
if diffuse < 0.0:
    diffuse = 0.0
shade = 1.0
step = 1
while step < 16:
    if x + step >= w:
        break
    rise = height[y, x + step] - smooth
    if rise > step * 0.05:
        shade = shade * 0.8
    step = step + 1
colour = 0.0
if smooth < 0.3:
    colour = 0.2 + smooth
elif smooth < 0.6:
    colour = 0.5 + (smooth - 0.3) * 0.5
else:
    colour = 0.65 + (smooth - 0.6) * 0.8
colour = colour * (0.2 + 0.8 * diffuse * shade)
if (x + y) % 2 == 0:
    colour = colour + 0.002
out[y, x] = min(max(colour, 0.0), 1.0)
"""
LIKE_TAICHI = (
    "ti.init(arch=ti.vulkan, enable_fallback=False, offline_cache=False)\nM = ti\n"
    "height, out = ti.ndarray(ti.f32, host.shape), ti.ndarray(ti.f32, host.shape)\n"
    "height.from_numpy(host)\nmatrix = ti.types.ndarray(ti.f32, 2)",
    "@ti.kernel\ndef NAME(height: matrix, out: matrix, angle: ti.f32):\n    for y, x in out:",
    "NAME(height, out, 0.5); result = out.to_numpy()",
)
CONTESTANTS = {
    "spvbuild": (
        "import spvbuild as spv\nfrom spvbuild import Array2D, f32\n"
        "height, out = spv.to_device(host), spv.empty(host.shape)",
        "@spv.kernel(fastmath=True)\n"
        "def NAME(height: Array2D[f32], out: Array2D[f32], angle: float) -> None:\n"
        "    x, y = spv.global_id.x, spv.global_id.y\n    if True:",
        "NAME[32, 32](height, out, 0.5); result = out.numpy()",
    ),
    "Taichi": ("import taichi as ti\n" + LIKE_TAICHI[0], *LIKE_TAICHI[1:]),
    "Quadrants": ("import quadrants as ti\n" + LIKE_TAICHI[0], *LIKE_TAICHI[1:]),
    "numba-vulkan": (
        "import numba_vulkan as nv\nheight, out = nv.to_device(host), nv.to_device(host)",
        "@nv.jit(fastmath=True, narrow=True)\ndef NAME(height, out, angle):\n"
        "    x, y = nv.global_id(0), nv.global_id(1)\n    if True:",
        "NAME[(2, 4), (16, 8)](height, out, np.float32(0.5)); result = out.copy_to_host()",
    ),
}
"""Each has its set-up, the head of its kernel, and a launch."""


def script(set_up, head, launch):
    """Two kernels that differ in a constant: the second finds the compiler loaded."""
    parts = ["import json, time, math as M, numpy as np", "figures = {}"]
    parts += ["host = np.random.default_rng(0).random((32, 32), np.float32)", set_up]
    for name, sharpness in (("first", "9.0"), ("second", "8.0")):
        body = textwrap.indent(BODY.replace("SHARPNESS", sharpness), " " * 8)
        parts += [head.replace("NAME", name) + body, "start = time.time()"]
        parts += [launch.replace("NAME", name), f"figures['{name}'] = time.time() - start"]
        parts += [f"figures['{name} done'], figures['sum'] = time.time(), float(result.sum())"]
    return "\n".join([*parts, "print(json.dumps(figures), flush=True)"])


def run(name):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "script.py")).write_text(script(*CONTESTANTS[name]))
        start = time.time()
        figures = in_own_process(path, SPVBUILD_CACHE=folder, MESA_SHADER_CACHE_DISABLE="true")
    return figures | {"process": figures["first done"] - start}


def main():
    runs = {name: [] for name in CONTESTANTS}
    for _ in range(ROUNDS):
        for name, found in runs.items():
            found.append(run(name))
    sums = [found[0]["sum"] for found in runs.values()]
    assert max(sums) - min(sums) < 1e-3 * max(sums), sums
    medians = {
        name: [statistics.median(r[key] for r in found) for key in ("first", "second", "process")]
        for name, found in runs.items()
    }
    print_table(
        ["", "The first kernel", "Another kernel", "From the process's start to the first result"],
        [[name, *(f"{each * 1e3:.0f} ms" for each in found)] for name, found in medians.items()],
    )
    ours, *peers = (found[0] for found in medians.values())
    return [("A script's first kernel, cold", min(peers) / ours)]
