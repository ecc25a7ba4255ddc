"""Views in many runs are copied by a shader. Here every view with gaps is."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import spvbuild as spv
from spvbuild.runtime.vulkan import strided
from tests.runtime import weak
from tests.support import tools


@pytest.fixture(autouse=True)
def _always_by_shader(monkeypatch):
    monkeypatch.setattr("spvbuild.runtime.vulkan.device.MAX_COPY_RUNS", 1)


def check_copy(dtype, source_steps, target_steps, is_transposed):
    bytes = np.random.default_rng(0).bytes(2 * 6**3 * np.dtype(dtype).itemsize)
    host = np.frombuffer(bytearray(bytes), dtype).reshape(2, 6, 6, 6)
    array = spv.to_device(host)
    for whole in (array, host):
        source, target = (
            half[tuple(slice(None, None, step) for step in steps)][:3, :3, :3]
            for half, steps in zip(whole, (source_steps, target_steps), strict=True)
        )
        target[...] = source.T if is_transposed else source
    assert array.numpy().tobytes() == host.tobytes()


steps = st.tuples(*[st.sampled_from([1, -1, 2, -2])] * 3)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=30)
@given(st.sampled_from(["u1", "u2", "V3", "u4", "V6", "u8"]), steps, steps, st.booleans())
def test_a_view_is_copied_as_numpy_does(device, dtype, source_steps, target_steps, is_transposed):
    check_copy(dtype, source_steps, target_steps, is_transposed)


def test_the_module_is_valid_and_does_what_its_source_does(monkeypatch):
    tools.validated(strided.MODULE)
    fresh = tools.glslc(
        Path(strided.__file__).with_suffix(".comp").read_text(), "-O", "--target-env=vulkan1.0"
    )
    for module in (fresh, strided.MODULE):
        monkeypatch.setattr(strided, "MODULE", module)
        with weak.in_use(weak.new_device()):
            for dtype in ("u1", "u2", "u8"):
                check_copy(dtype, (2, -1, 1), (-2, 1, 2), True)


def test_a_copy_in_several_launches_is_recorded(tiny):
    host = np.arange(1200, dtype="u2").reshape(30, 40)
    source, target = spv.zeros((30, 40), "u2"), spv.zeros((40, 30), "u2")
    with spv.record() as steps:
        target[...] = source.T
    source[...] = host
    spv.zeros((9, 9)).T.numpy(), steps.run()
    np.testing.assert_array_equal(target, host.T)


def test_what_the_shader_cannot_take_is_copied_run_by_run():
    host = np.arange(1024, dtype="u4")
    with weak.in_use(weak.new_device(maxStorageBufferRange=2048)):
        np.testing.assert_array_equal(spv.to_device(host)[::3], host[::3])
        many_axes = host[:512].reshape((2,) * 9)
        np.testing.assert_array_equal(spv.to_device(many_axes).T, many_axes.T)


def test_a_transpose_takes_no_memory_on_the_host_for_each_element():
    array = spv.zeros((512, 512))
    array.T.copy()
    tracemalloc.start()
    array.T.copy()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < array.nbytes / 8
