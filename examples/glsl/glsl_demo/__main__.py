"""Runs both shaders, and checks them against NumPy."""

import numpy as np

import spvbuild as spv
from glsl_demo import blur, saxpy

x, y = np.arange(1000, dtype=np.float32), np.ones(1000, np.float32)
saxpy[len(y)](x, y, a=2.0)
np.testing.assert_array_equal(y, 2 * x + 1)
print("saxpy, on NumPy arrays:", y[:4], "...")

height, width = 300, 500
image = np.random.default_rng(0).random((height, width), np.float32)
out = spv.empty(image.shape, np.float32)
blur[width, height](src=spv.to_device(image), dst=out, w=width, h=height)
windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, 1, "edge"), (3, 3))
np.testing.assert_allclose(out.numpy(), windows.mean(axis=(2, 3)), rtol=1e-5)
print(f"blur, on device arrays: {width} x {height} pixels agree with NumPy")
print("ran on", out.device.name)
