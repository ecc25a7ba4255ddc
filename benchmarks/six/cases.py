"""Six kernels' arguments, and what NumPy says that the last array of each must become."""

import numpy as np

GROUP, RUN = 128, 16
"""The reduction's workgroup, and how many elements each invocation adds first."""


def _random(*shape):
    return np.random.default_rng(len(shape) + shape[0]).random(shape, np.float32)


def saxpy():
    x, y = _random(1 << 22), np.ones(1 << 22, np.float32)
    return (len(y),), [0.5, x, y], 0.5 * x + y


def stencil():
    a = _random(1536, 2048)
    expected = np.zeros_like(a)
    around = a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:]
    expected[1:-1, 1:-1] = a[1:-1, 1:-1] * 0.5 + around * 0.125
    return a.shape[::-1], [a, np.zeros_like(a)], expected


def product():
    a, b = _random(256, 320), _random(320, 288)
    return (288, 256), [a, b, np.zeros((256, 288), np.float32)], a @ b


def histogram():
    values = (_random(1 << 20) * 256).astype(np.int32)
    return (len(values),), [values, np.zeros(256, np.int32)], np.bincount(values)


def reduction():
    x = _random(1 << 22)
    expected = x.reshape(-1, GROUP * RUN).sum(1)
    return (len(x) // RUN,), [x, np.zeros_like(expected)], expected


def n_body():
    bodies = _random(2048, 4)
    apart = bodies[None, :, :3] - bodies[:, None, :3]
    pull = bodies[:, 3] / ((apart**2).sum(2) + 0.01) ** 1.5
    return (2048,), [bodies, np.zeros((2048, 3), np.float32)], (apart * pull[..., None]).sum(1)


CASES = [saxpy, stencil, product, histogram, reduction, n_body]
