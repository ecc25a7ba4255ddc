"""An image pipeline in fixed point: draw, blur, find the edges, and light them."""

import numpy as np

import spvbuild as spv
from spvbuild import Array2D, Vec3, i16, i32, u8, u16

MAX_ITERATIONS = 96
FRACTION = 13
"""Coordinates have this many bits after the point."""
_STOPS = [(8, 10, 40), (20, 70, 160), (40, 190, 200), (250, 230, 140), (250, 120, 50), (30, 5, 30)]
_DEPTHS = [0, 14, 40, 90, 170, 255]
PALETTE = np.array([np.interp(range(256), _DEPTHS, c) for c in zip(*_STOPS, strict=True)], u8).T


@spv.kernel
def draw(depth: Array2D[u8]) -> None:
    """Draws a Julia set: for each pixel, how soon its point escapes."""
    x, y = spv.global_id.xy
    height, width = depth.shape
    re = ((2 * x - width) << FRACTION) * 8 // (5 * width)
    im = ((2 * y - height) << FRACTION) * 8 // (5 * width)
    iterations = 0
    while iterations < MAX_ITERATIONS and re * re + im * im < 4 << 2 * FRACTION:
        re, im = (
            spv.rounding_shift_right(re * re - im * im, FRACTION) - 6521,
            spv.rounding_shift_right(re * im, FRACTION - 1) + 1327,
        )
        iterations += 1
    depth[y, x] = iterations * 255 // MAX_ITERATIONS


def pixel(image: Array2D[u8], y: int, x: int) -> u8:
    """The pixel at (y, x), with the coordinates clamped to the image."""
    return u8(image[spv.clamp(y, 0, image.shape[0] - 1), spv.clamp(x, 0, image.shape[1] - 1)])


@spv.kernel
def blur(image: Array2D[u8], out: Array2D[u8]) -> None:
    """Applies a 3 by 3 binomial filter."""
    x, y = spv.global_id.xy
    total = u16(0)
    for dy, down in ((-1, 1), (0, 2), (1, 1)):
        for dx, across in ((-1, 1), (0, 2), (1, 1)):
            total += spv.widening_mul(pixel(image, y + dy, x + dx), down * across)
    out[y, x] = spv.rounding_shift_right(total, 4)


@spv.kernel
def light(image: Array2D[u8], out: Array2D[Vec3[u8]]) -> None:
    """Colours by depth, brighter on the slopes that face the upper left."""
    x, y = spv.global_id.xy
    slope = spv.widening_sub(pixel(image, y + 1, x + 1), pixel(image, y - 1, x - 1))
    gain = 256 + spv.clamp(slope * i16(5), -150, 200)
    colour = i32(Vec3(PALETTE[image[y, x]]))
    out[y, x] = spv.saturating_cast(u8, spv.rounding_mul_shift_right(colour, gain, 8))


def render(width: int, height: int) -> list[spv.DeviceArray]:
    """Runs the pipeline, and returns the image of each stage."""
    depth, smooth = spv.empty((height, width), u8), spv.empty((height, width), u8)
    colours = spv.empty((height, width, 3), u8)
    draw[width, height](depth)
    blur[width, height](depth, smooth)
    light[width, height](smooth, colours)
    return [depth, smooth, colours]
