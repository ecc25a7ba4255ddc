"""Writes picture.png, after checking each stage against NumPy."""

import numpy as np
from PIL import Image

from picture import FRACTION, MAX_ITERATIONS, PALETTE, render

WIDTH, HEIGHT = 640, 360
depth, smooth, colours = (stage.numpy() for stage in render(WIDTH, HEIGHT))

y, x = np.mgrid[:HEIGHT, :WIDTH]
re, im = (((2 * n - size) << FRACTION) * 8 // (5 * WIDTH) for n, size in ((x, WIDTH), (y, HEIGHT)))
iterations, half = np.zeros_like(x), 1 << FRACTION - 1
for _ in range(MAX_ITERATIONS):
    stays = re * re + im * im < 4 << 2 * FRACTION
    following = (
        (re * re - im * im + half >> FRACTION) - 6521,
        (2 * re * im + half >> FRACTION) + 1327,
    )
    re, im = np.where(stays, following, (re, im))
    iterations += stays
np.testing.assert_array_equal(depth, iterations * 255 // MAX_ITERATIONS)

windows = np.lib.stride_tricks.sliding_window_view(np.pad(depth, 1, "edge"), (3, 3))
np.testing.assert_array_equal(
    smooth, (windows * np.outer([1, 2, 1], [1, 2, 1])).sum((2, 3)) + 8 >> 4
)

padded = np.pad(smooth.astype(int), 1, "edge")
gain = 256 + ((padded[2:, 2:] - padded[:-2, :-2]) * 5).clip(-150, 200)
np.testing.assert_array_equal(colours, (PALETTE[smooth] * gain[..., None] + 128 >> 8).clip(0, 255))

Image.fromarray(colours).save("picture.png", optimize=True)
print("wrote picture.png; all three stages agree with NumPy")
