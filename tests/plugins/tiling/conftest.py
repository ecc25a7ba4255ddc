import random

import pytest

import spvbuild as spv
from spvbuild_plugins.tiling import obstacles, shapes


@pytest.fixture
def always(monkeypatch):
    """The tiled module runs on any device and any grid."""
    monkeypatch.setenv("SPVBUILD_TILING", "always")


@pytest.fixture
def any_shape(always, monkeypatch):
    """Whatever can be tiled is, in a small tile of a random shape, whether it gains or not."""
    generator = random.Random(0)

    def best(choices):
        sliding = [each for each in choices if each.windows]
        return generator.choice(sliding or choices)

    monkeypatch.setattr(shapes, "_best", best)
    monkeypatch.setattr(shapes, "scattered_axes", lambda condition: 0)
    monkeypatch.setattr(shapes, "_SIZES", (1, 2, 3))
    monkeypatch.setattr(shapes, "_MOST_ITEMS", 8)
    monkeypatch.setattr(shapes, "_MOST_STEPS", 10_000)
    monkeypatch.setattr(shapes, "_LEAST_GAIN", 0)
    monkeypatch.setattr(obstacles, "_MOST_INSTRUCTIONS", 3000)
    return generator


@pytest.fixture(params=["vulkan", "simulator"])
def either_device(request):
    if request.param == "simulator":
        return request.getfixturevalue("_second_opinion")
    return spv.use_device(0)
