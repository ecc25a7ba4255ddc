"""An image pipeline in fixed point: draw, blur, find the edges, and light them."""

import numpy as np

import spvbuild as spv
from spvbuild import Array2D, Vec3, i16, i32, u8, u16

FRACTION, TURNS = 13, 96
"""Coordinates have this many bits after the point."""
_STOPS = [(8, 10, 40), (20, 70, 160), (40, 190, 200), (250, 230, 140), (250, 120, 50), (30, 5, 30)]
_AT = [0, 14, 40, 90, 170, 255]
PALETTE = np.array([np.interp(range(256), _AT, lane) for lane in zip(*_STOPS, strict=True)], u8).T


@spv.kernel
def draw(depth: Array2D[u8]) -> None:
    """A Julia set: for each pixel, how soon its point escapes."""
    x, y = spv.global_id.xy
    height, width = depth.shape
    re = ((2 * x - width) << FRACTION) * 8 // (5 * width)
    im = ((2 * y - height) << FRACTION) * 8 // (5 * width)
    turn = 0
    while turn < TURNS and re * re + im * im < 4 << 2 * FRACTION:
        re, im = (
            spv.rounding_shift_right(re * re - im * im, FRACTION) - 6521,
            spv.rounding_shift_right(re * im, FRACTION - 1) + 1327,
        )
        turn += 1
    depth[y, x] = turn * 255 // TURNS


def at(image: Array2D[u8], y: int, x: int) -> u8:
    """The edge repeats."""
    return u8(image[spv.clamp(y, 0, image.shape[0] - 1), spv.clamp(x, 0, image.shape[1] - 1)])


@spv.kernel
def blur(image: Array2D[u8], out: Array2D[u8]) -> None:
    x, y = spv.global_id.xy
    total = u16(0)
    for dy, down in ((-1, 1), (0, 2), (1, 1)):
        for dx, across in ((-1, 1), (0, 2), (1, 1)):
            total += spv.widening_mul(at(image, y + dy, x + dx), down * across)
    out[y, x] = spv.rounding_shift_right(total, 4)


@spv.kernel
def light(image: Array2D[u8], out: Array2D[Vec3[u8]]) -> None:
    """Colours by depth, brighter on the slopes that face the upper left."""
    x, y = spv.global_id.xy
    slope = spv.widening_sub(at(image, y + 1, x + 1), at(image, y - 1, x - 1))
    gain = 256 + spv.clamp(slope * i16(5), -150, 200)
    colour = i32(Vec3(PALETTE[image[y, x]]))
    out[y, x] = spv.saturating_cast(u8, spv.rounding_mul_shift_right(colour, gain, 8))


def render(width: int, height: int) -> list[spv.DeviceArray]:
    """Each stage's image."""
    depth, smooth = spv.empty((height, width), u8), spv.empty((height, width), u8)
    colours = spv.empty((height, width, 3), u8)
    draw[width, height](depth)
    blur[width, height](depth, smooth)
    light[width, height](smooth, colours)
    return [depth, smooth, colours]
