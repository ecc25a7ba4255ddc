"""Kernels that reuse data: grid, arguments, and what NumPy says that the last must become.

No size is a multiple of a tile.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

M, N, K = 250, 283, 301


def _random(*shape):
    return np.random.default_rng(sum(shape)).random(shape, np.float32)


def _case(grid, inputs, expected):
    return grid, [*map(np.ascontiguousarray, inputs), np.zeros(expected.shape, "f")], expected


def _product(turn_a, turn_b):
    a, b = _random(M, K), _random(K, N)
    return _case((N, M), [a.T if turn_a else a, b.T if turn_b else b], a @ b)


def product_nn():
    return _product(False, False)


def product_nt():
    return _product(False, True)


def product_tn():
    return _product(True, False)


def product_tt():
    return _product(True, True)


def convolution():
    image, weights = _random(501, 630), _random(7, 7)
    windows = sliding_window_view(np.pad(image, 3), weights.shape)
    return _case(image.shape[::-1], [image, weights], np.einsum("yxji,ji->yx", windows, weights))


def distances():
    a, b = _random(510, 48), _random(603, 48)
    return _case((len(b), len(a)), [a, b], np.sqrt(((a[:, None] - b) ** 2).sum(2)))


def n_body():
    bodies = _random(3001, 4)
    apart = bodies[None, :, :3] - bodies[:, None, :3]
    pull = bodies[:, 3] / ((apart**2).sum(2) + 0.01) ** 1.5
    return _case((len(bodies),), [bodies], (apart * pull[..., None]).sum(1))


def attention():
    queries, keys = _random(6, 197, 64), _random(6, 203, 64)
    return _case((203, 197, 6), [queries, keys], queries @ keys.transpose(0, 2, 1) / 8)


CASES = [product_nn, product_nt, product_tn, product_tt, convolution, distances, n_body, attention]
