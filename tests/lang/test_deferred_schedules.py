"""The JIT leaves schedules out until a launch, or a question about them, needs them."""

from pathlib import Path

import numpy as np
import pytest

import spvbuild as spv
from spvbuild_plugins.tiling import alternatives

SUM = "t = 0\nfor j in range(min(len(a), 15)):\n    t += a[j]\nout[i] = t + i + SALT"


@pytest.fixture
def summing(kernel, monkeypatch, tmp_path):
    """A kernel with a loop, and a list that grows whenever schedules are built."""
    monkeypatch.delenv("SPVBUILD_TILING", raising=False)
    monkeypatch.setenv("SPVBUILD_CACHE", str(tmp_path / "cache"))
    built, add = [], alternatives.add_schedules
    monkeypatch.setattr(alternatives, "add_schedules", lambda unit: built.append(1) or add(unit))
    spv.empty(1)  # Until a device is chosen, it may be a GPU.
    return kernel("out: Array[i32], a: Array[i32]", SUM, before="SALT = 3\n"), built


def check(kernel, count):
    kernel[count](out := np.zeros(count, np.int32), np.arange(15, dtype=np.int32))
    np.testing.assert_array_equal(out, np.arange(count) + 108)
    return out


def test_they_are_built_when_a_launch_is_large(summing):
    kernel, built = summing
    kind = spv.empty(1).device.kind
    check(kernel, 64)
    assert bool(built) == (kind not in ("cpu", "simulator"))
    check(kernel, 4096)
    assert bool(built) == (kind != "simulator")


def test_an_edit_in_between_does_not_stop_them(summing):
    kernel, _ = summing
    check(kernel, 64)
    Path(kernel.__wrapped__.__code__.co_filename).write_text("# Saved while the script runs.")
    check(kernel, 4096)
    assert "; schedules " in kernel.explain()


def test_no_launch_is_left_to_wait_for_candidates_alone(summing, kernel):
    kernel("out: Array[i32]", "out[i] = i")[64]
    assert bool(summing[1]) == (spv.empty(1).device.kind != "simulator")


def test_they_are_built_for_a_question(summing):
    kernel, _ = summing
    assert len(kernel[64].schedules(check(kernel, 64), np.zeros(15, np.int32))) > 1
    assert "; schedules " in kernel.explain()


def test_they_are_built_when_a_launcher_meets_a_gpu(summing, monkeypatch):
    kernel, built = summing
    launch = kernel[64]
    monkeypatch.setattr("spvbuild.runtime.launch.deferred.device_class", lambda device: "gpu")
    launch(out := np.zeros(64, np.int32), np.ones(15, np.int32))
    assert built
    np.testing.assert_array_equal(out, np.arange(64) + 18)
