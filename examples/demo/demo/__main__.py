"""Runs both kernels, checks them against NumPy, and shows what a wrong index does."""

import numpy as np

import spvbuild as spv
from demo.kernels import blur, saxpy

x, y = np.arange(1000, dtype=np.float32), np.ones(1000, np.float32)
saxpy[len(y)](2.0, x, y)
np.testing.assert_array_equal(y, 2 * x + 1)
print("saxpy, on NumPy arrays:", y[:4], "...")

image = np.random.default_rng(0).random((300, 500), np.float32)
out = spv.empty(image.shape, np.float32)
blur[500, 300](spv.to_device(image), out)
around = np.lib.stride_tricks.sliding_window_view(np.pad(image, 1, "edge"), (3, 3))
np.testing.assert_allclose(out.numpy(), around.mean(axis=(2, 3)), rtol=1e-5)
print("blur, on device arrays: 500 x 300 pixels agree with NumPy")

try:
    saxpy[len(y)](2.0, x[:999], y)
except spv.OutOfBounds as error:
    print("with an x that is too short:", error)
print("ran on", out.device.name)
