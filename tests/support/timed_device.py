"""A GPU that runs nothing, and says that each schedule takes a made-up time."""

import numpy as np

import spvbuild as spv
from spvbuild import Array2D, f32
from spvbuild.runtime.device.interface import Binding, Measurement, Pipeline
from spvbuild.runtime.simulator.device import Simulator

SCALE = 2
"""A kernel that reads a global has a launcher that checks it at each call."""


def product(side):
    """A new kernel's launcher, and its arguments on the chosen device."""

    @spv.kernel(fastmath=True)
    def multiply(a: Array2D[f32], b: Array2D[f32], c: Array2D[f32]) -> None:
        x, y = spv.global_id.xy
        c[y, x] = a[y] @ b[:, x] * SCALE

    return multiply[side, side], [spv.to_device(np.ones((side, side), f32)) for _ in "abc"]


class _Named(Pipeline, Binding):
    def __init__(self, device, shader):
        self.device, self.key = device, (shader.binary.checksum, *shader.constants.items())

    def bind(self, extents, groups):
        return self

    def dispatch(self, memories, offsets, push):
        self.device.dispatched.append(self.key)


class _Later(Measurement):
    """Like a real one, it is not ready when it is first asked."""

    def __init__(self, seconds):
        self.answers = iter([None, seconds])

    def seconds(self):
        return next(self.answers)


class TimedDevice(Simulator):
    kind, has_timestamps = "discrete", True

    def __init__(self, times, name="made up"):
        """`times` has seconds by schedule. Any other takes those of the key None."""
        super().__init__()
        self.times, self.name = times, name
        self.dispatched, self.compiled, self.measured, self.names = [], [], 0, {}

    def learn_names(self, launcher, arguments):
        """From a launcher that is not the one under test, so that nothing is compiled for that."""
        for name in launcher.schedules(*arguments):
            launcher.using(name)(*arguments)
            self.names[self.dispatched.pop()] = name
        self.compiled.clear()

    def ran(self):
        return [self.names[key] for key in self.dispatched]

    def compile(self, shader):
        self.compiled.append(shader)
        return _Named(self, shader)

    def measure(self, step):
        step()
        self.measured += 1
        return _Later(self.times.get(self.names[self.dispatched[-1]], self.times[None]))
