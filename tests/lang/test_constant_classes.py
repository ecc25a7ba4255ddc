"""Constants whose class holds more than their numbers."""

import numpy as np
import pytest

import spvbuild as spv


@pytest.mark.parametrize("value", ["TABLE[i]", "TABLE.sum()"])
def test_a_table_with_masked_elements_is_rejected(kernel, value):
    before = "TABLE = np.ma.masked_array([1.0, 2, 3], [0, 1, 0])\n"
    with pytest.raises(spv.Error, match="TABLE has masked elements"):
        kernel("a: Array[f32]", f"a[i] = {value}", before=before)[3](np.zeros(3, np.float32))
