"""Every barrier and wait that Vulkan asks for is there, by the model in `hazards.py`."""

import itertools
import math
import random
import sys

import numpy as np
import pytest

import spvbuild as spv
from spvbuild.runtime.vulkan import costs, pipeline, queue, transfers
from tests.runtime import hazards, weak
from tests.runtime.test_reentry import at_each_new_line
from tests.support import tools
from tests.support.projects import shader

pytestmark = pytest.mark.vulkan
u32, SIDE, COUNT = np.uint32, 8, 64
BUFFER = "layout(binding = {}) {} buffer {} {{ uint {}[]; }};".format
READ, WRITTEN = BUFFER(0, "readonly", "X", "x"), BUFFER(1, "", "Y", "y")
TEXEL = f"ivec2(i % {SIDE}, i / {SIDE})"
SHADERS = {
    "add": ("y[i] += x[i];", READ + WRITTEN),
    "add_uniform": ("y[i] += n.x;", "layout(binding = 0) uniform U { uvec4 n; };" + WRITTEN),
    "to_image": (
        f"imageStore(m, {TEXEL}, imageLoad(m, {TEXEL}) + x[i]);",
        READ + "layout(binding = 1, r32ui) uniform uimage2D m;",
    ),
    "from_image": (
        f"y[i] += imageLoad(m, {TEXEL}).x;",
        "layout(binding = 0, r32ui) readonly uniform uimage2D m;" + WRITTEN,
    ),
}
ALL_SEEN = {"dispatch", "copy", "fill", "update", "copy to image", "copy from image"}
ALL_SEEN |= {"transition", "timestamp", "execute", "host"}


class Work:
    """Each of `actions` queues one kind of command on two arrays and an image."""

    def __init__(self, kernels):
        self.add, self.add_uniform, self.to_image, self.from_image = (k[COUNT] for k in kernels)
        self._new_image()
        a, b = spv.zeros((SIDE, SIDE), u32), spv.zeros((SIDE, SIDE), u32)
        self.actions = [*self._actions(a, b), *self._actions(b, a), self._new_image]
        self.actions.append(lambda: self.image.numpy())

    def _actions(self, x, y):
        device, ones = x.device, np.ones(x.shape, u32)
        with spv.record() as launches:
            self.add(x, y), self.add(x, y)
        with spv.record() as mixed:
            y[:] = x
            self.add(y, x)

        def step(call, *arguments):
            return lambda: device.run(lambda: call(*arguments))

        return [
            lambda: self.add(x, y),
            lambda: self.add_uniform(x[0, :4], y),
            lambda: self.to_image(x, self.image),
            lambda: self.from_image(self.image, y),
            lambda: y.__setitem__(..., x),
            lambda: y[:, ::2].__setitem__(..., x[:, 1::2]),
            lambda: y.__setitem__(..., ones),
            lambda: device.write(y._allocation.memory, 1, np.ones(7, np.uint8)),  # Never inline.
            step(device.clear, y._allocation.memory, y.nbytes),
            step(lambda: device.copy_texels(self._texels(), self._span(x), into_image=True)),
            step(lambda: device.copy_texels(self._texels(), self._span(y), into_image=False)),
            lambda: device.measure(lambda: self.add(x, y)),
            lambda: self._record_only(x, y),
            x.numpy,
            launches.run,
            mixed.run,
        ]

    def _new_image(self):
        """In the memory of the one before."""
        self.image = None
        self.image = spv.Image(np.ones((SIDE, SIDE), u32))
        self.to_image(spv.empty((SIDE, SIDE), u32), self.image)  # Its first use makes it.

    def _record_only(self, x, y):
        with spv.record():
            self.add(y, x), self.add(x, y)

    def _texels(self):
        return self.image._memory

    def _span(self, array):
        return array._allocation.memory, 0, array.nbytes


@pytest.fixture(params=[(), ("unmappable",)], ids=["mapped", "staged"])
def model(request, monkeypatch):
    """Only waits end a batch, so that its last barrier cannot stand in for another."""
    for module in (pipeline, queue):
        monkeypatch.setattr(module, "BUDGET", math.inf)
    monkeypatch.setattr(costs.CombinedCost, "fits_one_submission", lambda _: True)
    monkeypatch.setattr(queue.Queue, "_is_idle", lambda _: False)
    monkeypatch.setattr(queue.Queue, "_submit_soon", lambda _: True)
    monkeypatch.setattr(queue.Queue, "_poll", lambda _: None)
    monkeypatch.setattr("spvbuild.runtime.vulkan.device.MAX_COPY_RUNS", 4)
    monkeypatch.setattr(transfers, "SEGMENT_BYTES", 512)
    model = hazards.Model(monkeypatch)
    with weak.in_use(weak.new_device(*request.param)):
        yield model


@pytest.fixture
def work(model, build):
    return Work([build(shader(*each), 'bounds = "off"') for each in SHADERS.values()])


def test_any_two_commands_are_ordered(model, work):
    device = work.image.device
    for pair in itertools.product(enumerate(work.actions), repeat=2):
        (first, before), (second, after) = pair
        before(), after(), device.wait()
        assert not model.hazards, (first, second)
    assert model.seen == ALL_SEEN


def test_random_commands_are_ordered_across_submissions(model, work):
    device_queue = work.image.device.logical.queue
    for action in random.Random(0).choices([*work.actions, *[device_queue.submit] * 3], k=1000):
        action()
    work.image.device.wait()
    assert not model.hazards


def test_commands_that_interrupt_others_are_ordered(model, work):
    choose = random.Random(0).choice
    for action in work.actions:
        action()
    # Launches, copies, assignments and reads, in each direction.
    interrupts = [work.actions[at + side] for at in (0, 1, 4, 6, 13) for side in (0, 16)]
    for action in work.actions[:16]:
        with at_each_new_line(lambda: choose(interrupts)()):
            action()
    work.image.device.wait()
    assert not model.hazards


def test_staging_memory_is_not_reused_under_a_copy(model):
    values = np.arange(8192, dtype=u32)
    np.testing.assert_array_equal(spv.to_device(values), values)
    assert not model.hazards and "host" in model.seen


ON_THE_NEWER_LAYER = f"""
import numpy as np, spvbuild as spv
from tests.runtime import weak
from tests.support import modules, projects, tools
source = projects.shader("y[0] = x.length();", {READ + WRITTEN!r}, size="1")
launch = modules.kernel_from(tools.glslc(source), "normalize")[1]
with weak.in_use("unmappable") as device:
    x, y = spv.zeros(4, "u4"), spv.zeros(4, "u4")
    launch(x, y), device.wait()
    print("Without a barrier", flush=True)
    with device.logical.queue.lock:  # Or the flush thread could end the batch in between.
        device.logical.queue.encoder.barrier = lambda: None
        y[:] = x
        launch(x, y)
"""


def test_the_layers_report_on_a_buffer_that_is_only_measured_is_told_from_a_real_hazard():
    output = tools.run(
        sys.executable, "-c", ON_THE_NEWER_LAYER, cwd=tools.ROOT, env=tools.newer_mesa()
    )
    ordered, unordered = output.decode().split("Without a barrier")
    tools.assert_layer_is_silent(ordered)
    with pytest.raises(AssertionError, match="SYNC-HAZARD"):
        tools.assert_layer_is_silent(unordered)
