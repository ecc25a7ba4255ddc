"""What safety costs a kernel, against the unchecked `glslc -O` shader."""

import math
import os
import tempfile
from pathlib import Path

import numpy as np

import spvbuild as spv
from benchmarks.common import FOLDER, print_table, side_by_side
from tests.support import rasptorch, tools
from tests.support.modules import kernel_from, registry

PROVED = ["add", "adam_update", "transpose2d", "softmax2d", "layernorm2d_backward"]
PROVED += ["reduce_sum_stage", "im2col_nchw", "matmul", "matmul_a_bt"]
SCALES = {"matmul": 7, "matmul_a_bt": 7, "im2col_nchw": 14}
ROUNDS = 41


def cases_with_indices_from_data():
    random, n = np.random.default_rng(0), 1_000_000
    values, indices = random.random(n, np.float32), random.integers(0, n, n, np.uint32)
    rows = n // 20
    starts = np.r_[0, np.sort(random.integers(0, n, rows - 1)), n].astype(np.uint32)
    return {
        "gather": (n, [values, indices, np.zeros(n, np.float32), n]),
        "histogram": (n, [indices % 4096, np.zeros(4096, np.uint32), n]),
        "sparse_product": (
            rows,
            [starts, indices, values, values, np.zeros(rows, np.float32), rows],
        ),
    }


def compare(name, source, grid, arguments):
    optimized = tools.glslc(source, "-O")
    robust = tools.run("spirv-opt", "--graphics-robust-access", "-", "-o", "-", input=optimized)
    kernels = {
        "unchecked": kernel_from(optimized),
        "ours": kernel_from(tools.glslc(source, "-g"), *(p.name for p in registry().passes())),
        "robust": kernel_from(robust),
    }
    on_device = [spv.to_device(a) if isinstance(a, np.ndarray) else a for a in arguments]

    def action(kernel):
        return lambda: (kernel[grid](*on_device), spv.synchronize())

    times = side_by_side({label: action(kernel) for label, kernel in kernels.items()}, ROUNDS)
    is_checked = kernels["ours"][grid].plan(*on_device).checked
    ratios = [times[label] / times["unchecked"] for label in ("ours", "robust")]
    return name, "guarded" if is_checked else "proved", times["unchecked"], *ratios


def main():
    os.environ["SPVBUILD_TILING"] = "off"  # Its gain would hide what safety costs.
    with tempfile.TemporaryDirectory() as folder:
        shaders = {name: text.decode() for name, text in rasptorch.download_shaders(folder).items()}
    passes = [found.name for found in registry().passes()]
    modules = dict(zip(shaders, tools.glslc_all([*shaders.values()]), strict=True))
    checked = [
        name
        for name, case in rasptorch.cases(seed=2, scale=3).items()
        if kernel_from(modules[name], *passes)[case.grid].plan(*case.arguments).checked
    ]
    print(f"{53 - len(checked)} of 53 run with no checks; guarded: {', '.join(checked)}\n")

    large = {scale: rasptorch.cases(scale=scale) for scale in {32, *SCALES.values()}}
    rows = [compare(name, shaders[name], *large[SCALES.get(name, 32)][name][:2]) for name in PROVED]
    mean = [math.prod(row[at] for row in rows) ** (1 / len(rows)) for at in (3, 4)]
    for name, launch in cases_with_indices_from_data().items():
        rows.append(compare(name, Path(FOLDER, "shaders", f"{name}.comp").read_text(), *launch))
    print_table(
        ["Kernel", "Its accesses", "Unchecked", "spvbuild", "`--graphics-robust-access`"],
        [
            *([n, how, f"{t * 1e3:.1f} ms", f"{a:.2f}", f"{b:.2f}"] for n, how, t, a, b in rows),
            ["geometric mean of the proved", "", "", *(f"{ratio:.2f}" for ratio in mean)],
        ],
    )
