"""The 53 shaders of rasptorch 1.1.1, fetched for a run, each with a launch and NumPy's answer.

Every array has exactly the size that its launch needs, and no size is a multiple of a workgroup.
"""

import sys
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tests.support import tools

REQUIREMENT = (
    "rasptorch==1.1.1"
    " --hash=sha256:4101612d87b2d82023745f5f2735c78385c2c6d2bf652f33f5f03caa3be3c9ad"
)


def download_shaders(folder):
    """Each shader's text, by its name without the suffix."""
    requirements = Path(folder, "requirements.txt")
    requirements.write_text(REQUIREMENT)
    options = ["--no-deps", "--only-binary=:all:", "--require-hashes", "--dest", folder]
    options += ["--ignore-requires-python"]  # Only its shaders are used.
    tools.run(sys.executable, "-m", "pip", "download", *options, "-r", requirements)
    with zipfile.ZipFile(next(Path(folder).glob("rasptorch-*.whl"))) as wheel:
        names = [name for name in wheel.namelist() if name.endswith(".comp")]
        return {Path(name).stem: wheel.read(name) for name in names}


class Case(NamedTuple):
    grid: object
    arguments: list
    expected: dict
    """By position."""

    def check(self, results):
        for position, given in enumerate(self.arguments):
            if isinstance(given, np.ndarray):
                wanted = np.reshape(self.expected.get(position, given), given.shape)
                np.testing.assert_allclose(results[position], wanted, rtol=2e-4, atol=2e-4)

    def copies(self):
        return [a.copy() if isinstance(a, np.ndarray) else a for a in self.arguments]


def cases(seed=0, scale=1):
    random = np.random.default_rng(seed)

    def values(*shape):
        return random.standard_normal(shape, np.float32)

    found = {}

    def add(name, grid, inputs, result, *scalars):
        out = np.full(np.shape(result), np.nan, np.float32)
        found[name] = Case(grid, [*inputs, out, *scalars], {len(inputs): result})

    _elementwise(add, values, 1003 * scale * scale)
    _rows(add, values, 301 * scale, 13 * scale)
    _products(add, values, 37 * scale, 45 * scale, 23 * scale)
    _layouts(add, values, scale)
    return found | _optimizers(values, 1003 * scale * scale)


def _elementwise(add, values, n):
    x, g = values(n), values(n)
    x[-1] = 1  # So that relu_backward reads the last of its other input too.
    sigmoid = 1 / (1 + np.exp(-x))
    k = np.sqrt(2 / np.pi)
    t = np.tanh(k * (x + 0.044715 * x**3))
    gelu_slope = 0.5 * (1 + t) + 0.5 * x * (1 - t**2) * k * (1 + 3 * 0.044715 * x**2)
    for name, inputs, result, *scalars in [
        ("add", [x, g], x + g),
        ("mul", [x, g], x * g),
        ("neg", [x], -x),
        ("add_scalar", [x], x + 1.5, 1.5),
        ("mul_scalar", [x], x * 1.5, 1.5),
        ("relu", [x], x.clip(0)),
        ("relu_backward", [g, x], g * (x > 0)),
        ("leaky_relu", [x], np.where(x > 0, x, 0.1 * x), 0.1),
        ("leaky_relu_backward", [g, x], g * np.where(x > 0, 1, 0.1), 0.1),
        ("elu", [x], np.where(x > 0, x, 0.7 * np.expm1(x)), 0.7),
        ("elu_backward", [g, x], g * np.where(x > 0, 1, 0.7 * np.exp(x)), 0.7),
        ("gelu", [x], 0.5 * x * (1 + t)),
        ("gelu_backward", [g, x], g * gelu_slope),
        ("silu", [x], x * sigmoid),
        ("silu_backward", [g, x], g * (sigmoid + x * sigmoid * (1 - sigmoid))),
        ("mse_grad", [x, g], 2 * (x - g) * 0.25, 0.25),
        ("scale_fill", [x[:1].copy()], np.full(n, x[0] * 3), 3.0),
    ]:
        add(name, n, inputs, result, n, *scalars)
    add("mul_add_relu", -(-n // 4), [x, g], (x * g + x).clip(0), n)
    sums = np.add.reduceat(x, np.arange(0, n, 512))
    add("reduce_sum_stage", 256 * len(sums), [x], sums, n)


def _rows(add, values, rows, columns):
    x, g, row = values(rows, columns), values(rows, columns), values(columns)
    soft = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    deviation = np.sqrt(x.var(1, keepdims=True) + 1e-5)
    normal = (x - x.mean(1, keepdims=True)) / deviation
    centred = g - g.mean(1, keepdims=True) - normal * (g * normal).mean(1, keepdims=True)
    for name, inputs, result in [
        ("softmax2d", [x], soft),
        ("softmax2d_backward", [soft, g], soft * (g - (g * soft).sum(1, keepdims=True))),
        ("log_softmax2d", [x], np.log(soft)),
        ("log_softmax2d_backward", [np.log(soft), g], g - soft * g.sum(1, keepdims=True)),
        ("softmax_xent_loss_vec", [x, g], -(g * np.log(soft)).sum(1)),
        ("softmax_xent_backward", [x, g], (soft - g) / rows),
        ("layernorm2d", [x], normal),
        ("layernorm2d_backward", [x, g], centred / deviation),
    ]:
        add(name, rows, inputs, result, rows, columns)
    add("add_rowvec", x.size, [x, row], x + row, x.size, columns)
    add("mul_rowvec", x.size, [x, row], x * row, x.size, columns)
    add("reduce_sum_rows", columns, [x], x.sum(0), rows, columns)
    add("transpose2d", (columns, rows), [x], x.T, rows, columns)


def _products(add, values, m, n, k):
    a, b = values(m, k), values(k, n)
    for name in ["matmul", "matmul_tiled", "matmul_vec4", "matmul_vec4_tiled"]:
        add(name, (n, m), [a, b], a @ b, m, n, k)
    add("matmul_vec4_wide_tiled", (-(-n // 2), m), [a, b], a @ b, m, n, k)
    for name in ["matmul_a_bt", "matmul_a_bt_tiled"]:
        add(name, (n, m), [a, b.T.copy()], a @ b, m, n, k)
    add("matmul_at_b", (n, m), [a.T.copy(), b], a @ b, k, n, m)


def _layouts(add, values, scale):
    def eight(numbers):
        return [*numbers, *[0] * (8 - len(numbers))]

    def strides(array, shape):
        return [stride // 4 for stride in np.broadcast_to(array, shape).strides]

    shape = (7 * scale, 5 * scale, 11)
    a, b, full = values(shape[0], 1, 11), values(shape[1], 1), values(*shape)
    common = (full.size, 3, eight(shape), eight(strides(a, shape)))
    add("add_broadcast", full.size, [a, b], a + b, *common, eight(strides(b, shape)))
    add("mul_broadcast", full.size, [a, b], a * b, *common, eight(strides(b, shape)))
    add("broadcast_to", full.size, [a], np.broadcast_to(a, shape), *common)
    add("sum_to_shape", a.size, [full], full.sum(1), a.size, 3, eight(shape), eight(a.shape))

    x = values(2 * scale, 3 * scale, 9, 7)
    turned = x.transpose(2, 0, 3, 1)
    add(
        "permute_nd",
        x.size,
        [x],
        turned,
        [4, 0, 0, 0],
        turned.shape,
        strides(x, x.shape),
        [2, 0, 3, 1],
    )
    pixels = x.transpose(0, 2, 3, 1).copy()
    add("nchw2mat", x.size, [x], pixels, x.size, *x.shape)
    add("mat2nchw", x.size, [pixels], x, x.size, *x.shape)

    def patches(image, fill):
        padded = np.pad(image, [(0, 0), (0, 0), (1, 1), (2, 2)], constant_values=fill)
        return sliding_window_view(padded, (3, 2), (2, 3))[:, :, ::2].transpose(0, 2, 3, 1, 4, 5)

    window = (*x.shape, 3, 2, 2, 1, 1, 2)
    columns = patches(x, 0).copy()
    add("im2col_nchw", columns.size, [x], columns, columns.size, *window)
    origins = patches(np.arange(x.size).reshape(x.shape), x.size).ravel()
    weights = values(*columns.shape)
    summed = np.bincount(origins, weights.ravel(), x.size + 1)[:-1]
    add("col2im_nchw", x.size, [weights], summed, x.size, *window)


def _optimizers(values, n):
    p, g, m, v = values(n), values(n), values(n), values(n) ** 2 + 0.1
    rate, decay, epsilon = 0.1, 0.01, 1e-8
    decayed = g + decay * p

    def adam(start, gradient):
        mean, square = 0.9 * m + 0.1 * gradient, 0.99 * v + 0.01 * gradient**2
        step = rate * (mean / 0.5) / (np.sqrt(square / 0.25) + epsilon)
        arguments = [p, g, m, v, n, rate, 0.9, 0.99, epsilon, 0.5, 0.25, decay]
        return Case(n, arguments, {0: start - step, 2: mean, 3: square})

    velocity, square = 0.8 * m + decayed, 0.9 * v + 0.1 * decayed**2
    return {
        "sgd_update": Case(n, [p, g, n, rate], {0: p - rate * g}),
        "sgd_momentum_update": Case(
            n, [p, g, m, n, rate, 0.8, decay], {0: p - rate * velocity, 2: velocity}
        ),
        "rmsprop_update": Case(
            n,
            [p, g, v, n, rate, 0.9, epsilon, decay],
            {0: p - rate * decayed / (np.sqrt(square) + epsilon), 2: square},
        ),
        "adam_update": adam(p, decayed),
        "adamw_update": adam(p * (1 - rate * decay), g),
    }
