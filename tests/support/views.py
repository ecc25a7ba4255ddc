"""Random views, which apply to a NumPy array and to a device array alike."""

import math

import numpy as np


def random_slice(rng, length):
    start = int(rng.integers(length))
    return slice(start if rng.random() < 0.5 else None, None, int(rng.choice([1, 1, 2, -1, -2])))


def random_shape(rng, size, axes):
    shape = []
    for _ in range(axes - 1):
        rest = size // math.prod(shape)
        shape.append(int(rng.choice([n for n in range(1, rest + 1) if rest % n == 0])))
    return (*shape, size // math.prod(shape))


def random_step(rng, shape):
    """A function that makes one view of a non-empty array of that shape."""
    axes = len(shape)
    key = (*(random_slice(rng, length) for length in shape), ...)
    reshaped = random_shape(rng, math.prod(shape), rng.integers(1, 5))
    order, permutation = rng.choice(["C", "C", "F", "A"]), tuple(rng.permutation(axes))
    first, second = rng.integers(-axes, axes, 2) if axes else (0, 0)
    wider = (2, *(3 if length == 1 else length for length in shape))
    steps = [
        lambda a: a[key],
        lambda a: a[key],
        lambda a: a.reshape(-1, *reshaped[1:], order=order),
        lambda a: np.reshape(a, reshaped),
        lambda a: a.ravel(order),
        lambda a: a.transpose(permutation),
        lambda a: a.squeeze(),
        lambda a: np.expand_dims(a, first),
        lambda a: np.broadcast_to(a, wider),
    ]
    steps += [
        lambda a: a.swapaxes(first, second),
        lambda a: np.moveaxis(a, first, second),
    ] * bool(axes)
    return steps[rng.integers(len(steps))]
