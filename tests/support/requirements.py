"""Skips a test on a device that cannot run it, and says why.

Mesa's CPU driver and the simulator are the references. There a missing feature always fails the
test, so that a skip cannot hide a feature that spvbuild has begun to need by mistake.
"""

import functools
import re

import pytest

import spvbuild as spv
from spvbuild.errors import DeviceError
from spvbuild.runtime.devices import current_device
from tests.support.tools import ProcessFailed

MARKERS = [
    "mesa: assumes Mesa's CPU driver, and is skipped on any other device",
    "vulkan: assumes a Vulkan driver, and is skipped when the suite runs on the simulator",
    "needs(*features): is skipped on a device that lacks one of these Vulkan features",
]
_MISSING = re.compile(r"cannot (?:run|be made) on (?!llvmpipe|the simulator)(.+?): it needs (.+)")


@functools.cache
def device_under_test():
    """The device that the suite started on."""
    return current_device()


def is_mesa():
    return device_under_test().name.startswith("llvmpipe")


def is_vulkan():
    return device_under_test() is not spv.devices()[-1]


def needs(*features):
    """Skips the rest of the test if the device in use lacks one of these Vulkan features."""
    device = current_device()
    if missing := [name for name in features if not device.has(name)]:
        pytest.skip(f"{device.name} lacks {', '.join(missing)}")


def apply_markers(item):
    if item.get_closest_marker("mesa") and not is_mesa():
        pytest.skip("assumes Mesa's CPU driver")
    if item.get_closest_marker("vulkan") and not is_vulkan():
        pytest.skip("assumes a Vulkan driver")
    for marker in item.iter_markers("needs"):
        needs(*marker.args)


def skipping_missing_features():
    """The body of a hook wrapper that skips a test whose kernel needs a missing feature."""
    try:
        return (yield)
    except (DeviceError, ProcessFailed) as error:
        if match := _MISSING.search(str(error)):
            pytest.skip(f"{match[1]} lacks {match[2]}")
        raise
