import numpy as np
import pytest
import spvbuild as spv
from spvbuild.testing import build

import my_language


def kernel_of(text, folder):
    (path := folder / "k.formula").write_text(text)
    return build(path, plugin=my_language)


def test_a_formula_computes_each_element(tmp_path):
    x, y = np.linspace(0, 1, 100, dtype=np.float32), np.zeros(100, np.float32)
    kernel_of("y = 2.0 * x + sqrt(x)", tmp_path)[100](y=y, x=x)
    np.testing.assert_allclose(y, 2 * x + np.sqrt(x), rtol=1e-5)


def test_errors_point_into_the_formula(tmp_path):
    with pytest.raises(spv.Error, match=r"k\.formula:2"):
        kernel_of("y = x\ny = unknown(x)", tmp_path)
    with pytest.raises(spv.OutOfBounds, match=r"k\.formula:2"):
        kernel_of("# A copy.\ny = x", tmp_path)[8](np.zeros(8, np.float32), np.ones(4, np.float32))
