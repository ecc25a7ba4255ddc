import numpy as np

from tests.support.python_kernels import kernel_text, module_from
from tests.support.random_programs import LENGTH, Program


def test_the_device_agrees_with_python(seeds, tmp_path):
    rng = np.random.default_rng(seeds.start)
    data = np.concatenate(
        [rng.integers(-9, 9, (24, 4)), rng.integers(-(2**31), 2**31, (8, 4))]
    ).astype(np.int32)
    for seed in seeds:
        text = Program(seed).text + kernel_text(
            "data: Array2D[i32], rows: Array2D[i32]", f"work_{seed}(data[i], rows[i])"
        )
        module = module_from(text, tmp_path)
        found = rng.integers(-5, 5, (len(data), 4 + LENGTH), np.int32)
        expected = found.copy()
        with np.errstate(all="ignore"):
            for given, row in zip(data, expected, strict=True):
                getattr(module, f"work_{seed}")(given, row)
        module.k[len(data)](data, found)
        assert (found == expected).all(), f"seed {seed}:\n{text}"
