import array
import ctypes
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import spvbuild as spv
from tests.support.projects import shader

f32 = np.float32


class Tensor:
    """Speaks only DLPack."""

    def __init__(self, values, device=1):
        self._values, self._device = values, device

    def __dlpack__(self, **options):
        return self._values.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._device, 0


class OldTensor(Tensor):
    def __dlpack__(self, stream=None):
        return self._values.__dlpack__()


class Immutable(OldTensor):
    def __array__(self, dtype=None, copy=None):
        return np.broadcast_to(self._values, self._values.shape)


def c_array(values):
    return (ctypes.c_float * len(values)).from_buffer(values)


@pytest.mark.parametrize("wrap", [Tensor, OldTensor, memoryview, c_array])
def test_foreign_arrays_are_read_and_written_in_place(saxpy, wrap):
    x, y = np.arange(6, dtype=f32), np.ones(6, f32)
    saxpy[6](wrap(x), wrap(y), 2)
    assert y.tolist() == spv.to_device(wrap(y)).numpy().tolist() == [1, 3, 5, 7, 9, 11]


def test_strides_and_overlap_are_seen(shift):
    a = np.arange(8, dtype=np.int32)
    shift[4](Tensor(a[::2]), memoryview(a)[::2])
    assert a.tolist() == [0, 1, 0, 3, 2, 5, 4, 7]


def test_a_tensor_that_is_only_marked_as_negated_is_rejected(saxpy, monkeypatch):
    """PyTorch exports `z.conj().imag` as `z.imag`."""
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Tensor))
    x = Tensor(np.ones(4, f32))
    x.is_neg = lambda: True
    with pytest.raises(TypeError, match="resolve_neg"):
        saxpy[4](x, np.ones(4, f32), 1)


def test_a_foreign_array_may_be_a_member_of_a_block(build):
    declarations = "layout(binding = 0) buffer B { float scale; float data[]; };"
    data = array.array("f", [1, 2])
    build(shader("data[i] *= scale;", declarations, size="2"))[2]({"scale": 3, "data": data})
    assert data.tolist() == [3, 6]


@pytest.mark.parametrize(
    ("y", "error", "message"),
    [
        (Tensor(np.ones(4, f32), device=2), TypeError, "y cannot take .* move it to the CPU"),
        (Tensor(np.ones(4)), TypeError, "y takes float32, not float64"),
        (bytearray(16), TypeError, "y takes float32, not uint8"),
        (memoryview(bytes(16)).cast("f"), ValueError, "y is written.*read-only"),
        (Tensor(np.frombuffer(bytes(16), f32)), spv.Error, "read-?only"),
        (Immutable(np.ones(4, f32)), ValueError, "y is written.*read-only"),
    ],
)
def test_a_wrong_foreign_array_is_named(saxpy, y, error, message):
    with pytest.raises(error, match=message):
        saxpy[4](np.ones(4, f32), y, 1)
