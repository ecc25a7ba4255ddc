"""A wheel of manifest format 1, installed by pip, runs on this release."""

import importlib
import sys
from pathlib import Path

import numpy as np
import pytest

import spvbuild as spv
from tests.plugins.tiling.support import assert_every_schedule_gives, numbers
from tests.support import tools

pytestmark = pytest.mark.usefixtures("device")


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    wheel = Path(__file__).with_name("released-1.0-py3-none-any.whl")
    site = tmp_path_factory.mktemp("site")
    tools.run(sys.executable, "-m", "pip", "install", "--no-index", "--target", site, wheel)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site)
        patch.setattr("spvbuild.builder.live.build_function", None)  # The wheel's modules must run.
        yield importlib.import_module("released")
    del sys.modules["released"]


def test_a_python_kernel_runs_plain_and_in_its_tiles(released):
    a, b, c = (numbers(*shape, dtype=np.float32) for shape in [(35, 9), (9, 67), (35, 67)])
    kinds = assert_every_schedule_gives(c + a @ b, released.multiply[67, 35], a, b, c)
    assert kinds == {"plain", "cpu"}


def test_a_python_kernel_takes_views_through_copies(released):
    keys, bins = spv.to_device(np.int32([1, 0, 3, 0, 1])), spv.zeros((4, 2), np.int32)
    released.count[3](keys[::2], bins[:, 1])
    assert bins.numpy().T.tolist() == [[0, 0, 0, 0], [0, 2, 0, 1]]


def test_a_shader_on_a_flat_grid(released):
    a, b, c = numbers(35, 9), numbers(67, 9), numbers(35, 67)
    launcher = spv.load("released", "flat")[35 * 67]
    assert assert_every_schedule_gives(a @ b.T, launcher, a, b, c, 67, 35, 9) == {"plain", "cpu"}


def test_errors_are_reported(released):
    bins = np.zeros(4, np.int32)
    released.count[3](np.int32([1, 3, 1]), bins)
    assert bins.tolist() == [0, 2, 0, 1]
    with pytest.raises(spv.OutOfBounds) as raised:
        released.count[3](np.int32([1, 7, 1]), bins)
    assert (raised.value.array, raised.value.index, raised.value.length) == ("bins", 7, 4)
    with pytest.raises(AssertionError, match="too few bins"):
        released.count[1](np.int32([0]), bins[:1])


@pytest.mark.parametrize("limit", [100, 3])
def test_a_shader_whose_push_constants_are_full(released, device, monkeypatch, limit):
    """It stores its workgroup's id, the number of workgroups and its last constant, added up."""
    monkeypatch.setattr(device, "limits", device.limits._replace(groups=(limit, 1, 1)))
    launcher, a = spv.load("released", "full")[20], np.zeros(20, np.uint32)
    launcher(a, range(32))
    assert np.array_equal(a, np.arange(20) // 2 + 10 + 31)
    with pytest.raises(spv.OutOfBounds, match="19"):
        launcher(a[:19], range(32))


def test_a_loop_that_the_driver_cuts_short_is_reported(released, device):
    launcher, a = spv.load("released", "long")[8], np.zeros(8, np.uint32)
    launcher(a, 3)
    assert np.array_equal(a, np.arange(8) * 27 + 5)
    if device.limits.max_loop_iterations:
        with pytest.raises(spv.Error, match=r"llvmpipe.*65,535"):
            launcher(a, 70_000)
