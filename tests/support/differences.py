"""Checks a tape's gradients against central differences of the same program in NumPy."""

import numpy as np

import spvbuild as spv

STEP = 1e-6


def differences(loss, arrays):
    """The gradients of `loss(*arrays)`, which is given copies."""
    found = [np.zeros_like(each) for each in arrays]
    for at, gradient in enumerate(found):
        for index in np.ndindex(gradient.shape):
            for sign in (1, -1):
                moved = [each.copy() for each in arrays]
                moved[at][index] += sign * STEP
                gradient[index] += sign * loss(*moved) / (2 * STEP)
    return found


def check_gradients(program, *arrays, reference=None, tolerance=1e-6):
    """Runs `program` on a tape, and it or `reference` on the host. Returns the tape."""
    reference, on_device = reference or program, list(map(spv.to_device, arrays))
    expected = np.asarray(reference(*(each.copy() for each in arrays)))
    seed = np.random.default_rng(0).uniform(0.5, 1.5, expected.shape)
    with spv.Tape() as tape:
        target = program(*on_device)
    np.testing.assert_allclose(target.numpy(), expected, rtol=1e-9, atol=1e-9)
    before = [each.numpy() for each in (target, *on_device)]
    found = tape.gradient(target, on_device, seed)
    wanted = differences(lambda *moved: (reference(*moved) * seed).sum(), arrays)
    for gradient, slopes in zip(found, wanted, strict=True):
        scale = max(1, np.abs(slopes).max(initial=0), np.abs(expected).max(initial=0))
        np.testing.assert_allclose(gradient.numpy(), slopes, rtol=0, atol=tolerance * scale)
    for array, values in zip((target, *on_device), before, strict=True):
        np.testing.assert_array_equal(array.numpy(), values)
    return tape
