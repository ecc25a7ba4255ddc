"""A launch raises exactly when the kernel's self-checking twin goes out of bounds.

So whatever ran unchecked had no fault, and no guard cries wolf.
"""

import random
from collections import Counter

import numpy as np

import spvbuild as spv
from tests.support import random_accesses, tools
from tests.support.modules import kernel_from, registry
from tests.support.random_accesses import SHARED

LAUNCHES = 12
LONGEST = 3000


def run(kernel, grid, scalars, lengths, data):
    """The words that the twin reports in."""
    block = np.array([*data, *[0] * 9], np.uint32)
    kernel.groups(*grid)(*(np.zeros(length, np.uint32) for length in lengths), block, *scalars)
    return block[16:].tolist()


def check_kernel(seed, real, twin, counts):
    generator = random.Random(seed)
    real = kernel_from(real, *(found.name for found in registry().passes()))
    twin = kernel_from(twin)
    if size := generator.choice([None, None, 1, 7]):
        real, twin = real.specialize(N=size), twin.specialize(N=size)
    for _ in range(LAUNCHES):
        grid, scalars = random_accesses.launch(generator)
        data = [generator.choice([0, 1, 2, 5, 9, 0xFFFFFFFF]) for _ in range(16)]
        seen = run(twin, grid, scalars, [generator.randint(1, 20) for _ in range(3)], data)
        exact = [min(index + 1, LONGEST) for index in seen[:3]]
        shorter = [[n - (at == which) for at, n in enumerate(exact)] for which in range(3)]
        for lengths in [exact, [LONGEST] * 3, *(each for each in shorter if each != exact)]:
            seen = run(twin, grid, scalars, lengths, data)
            if seen[8]:  # Its loops would run for too long.
                continue
            used = zip(seen[:4], seen[4:8], [*lengths, SHARED], strict=True)
            overruns = any(is_used and index >= length for index, is_used, length in used)
            arrays = [np.zeros(length, np.uint32) for length in (*lengths, 25)]
            is_checked = real.groups(*grid).plan(*arrays, *scalars).checked
            case = f"seed {seed}, grid {grid}, scalars {scalars}, lengths {lengths}"
            assert is_checked or not overruns, f"a false proof: {case}"
            try:
                run(real, grid, scalars, lengths, data)
            except spv.OutOfBounds:
                assert overruns, f"a false alarm: {case}"
                counts["raised"] += 1
            else:
                assert not overruns, f"a missed fault: {case}"
                counts["guarded" if is_checked else "unchecked"] += 1


def test_launches_raise_exactly_when_they_overrun(seeds, record_property):
    modules = tools.glslc_all([text for seed in seeds for text in random_accesses.kernels(seed)])
    counts = Counter()
    for seed, real, twin in zip(seeds, modules[::2], modules[1::2], strict=True):
        check_kernel(seed, real, twin, counts)
    for outcome, count in counts.items():
        record_property(outcome, count)
    assert len(seeds) < 20 or (counts["unchecked"] and counts["raised"])
