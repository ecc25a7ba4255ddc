"""What programs and tests that were written for NumPy or CuPy do with an array."""

import numpy as np
import pytest

import spvbuild as spv
from tests.runtime import weak

STRUCT = np.dtype([("id", "i4"), ("position", "f4", 2)])


def run(program, make):
    host = np.arange(12, dtype=np.float32).reshape(3, 4)
    structs = np.array([(1, (2, 3)), (1, (2, 4)), (1, (2, 3))], STRUCT)
    names = {"a": make(host), "z": make(host * (1 + 2j)), "s": make(structs), "host": host}
    exec(program, {"np": np, "pytest": pytest, "make": make}, names)
    return [np.asarray(each).tolist() for each in names["found"]]


@pytest.mark.parametrize(
    "program",
    [
        "found = 3 in a, 12 in a, np.count_nonzero(a == 3), a == object()",
        "found = s == s[0], s != s[[1, 1, 2]]",
        "found = a == pytest.approx(host), host == pytest.approx(a), a.sum() == pytest.approx(66)",
        "found = [np.testing.assert_almost_equal(a, host), np.testing.assert_equal(a, host)]",
        "found = str(a.sum()), f'{a.sum()}', complex(z[0, 1, ...])",
        "z.imag[1] = 7; found = z, np.real(z.T), a.real, a.imag, np.shares_memory(z, z.real)",
        "a[a > 6] = -1; a[np.array([True, False, False])] = a.sum(); found = [a]",
        "found = [a[a[:, 0].argmax(), a[0].argmax()], np.full_like(a, [1, 2, 3, 4])]",
        "found = [np.sum(a + 2**24, out=make(np.zeros(())))]",
    ],
)
def test_a_program_finds_what_it_does_with_numpy(program):
    assert run(program, spv.to_device) == run(program, np.array)


def test_a_test_against_a_host_array_needs_no_feature():
    with weak.in_use("no features"):
        a = spv.zeros(3)
        assert np.allclose(a, np.full(3, 1e-9)) and not np.allclose(np.ones(3), a)
        assert np.array_equal(a, [0, 0, 0]) and not np.array_equal(a, [0, 0, 1e-50])


def test_a_view_in_another_byte_order_is_refused():
    with pytest.raises(ValueError, match="byte order"):
        spv.zeros(3).view(np.dtype(np.float32).newbyteorder())


def test_a_mask_must_have_the_arrays_shape():
    with pytest.raises(IndexError, match=r"\(1,\)"):
        spv.zeros(3)[np.array([True])] = 1


def test_an_error_about_an_array_of_no_axes_does_not_read_it():
    total = spv.zeros(())
    with pytest.raises(ValueError, match="recorded step writes DeviceArray"), spv.record():
        total[...] = 1
        print(total)


def test_comparisons_need_no_8_bit_storage():
    program = (
        "m = a.T > 4; m[1:] ^= m[:-1].copy(); m[::2] |= m[1, 1, ...]; a[a == 5] = 0;"
        " found = m, m.any(axis=0), (a == host).all(), np.where(m, a.T, -1), m.sum(dtype='i4')"
    )
    with weak.in_use("no features") as device:
        assert "storageBuffer8BitAccess" not in device.features
        assert run(program, spv.to_device) == run(program, np.array)
