"""A simulator that passes for another device, to get its pipeline passes and show their result."""

from contextlib import contextmanager

import spvbuild as spv
from spvbuild import ir
from spvbuild.runtime.devices import current_device
from spvbuild.runtime.simulator.device import Simulator


class Posing(Simulator):
    def __init__(self, driver, lacking):
        super().__init__()
        self._driver, self._lacking, self.modules = driver, lacking, []

    @property
    def driver(self):
        return self._driver or super().driver

    def has(self, feature):
        return not feature.startswith(self._lacking)

    def compile(self, shader):
        self.modules.append(shader.spirv)
        return super().compile(shader)

    def last_instructions(self):
        module = ir.read(self.modules[-1])
        return [found for function in module.functions for found in function.instructions()]


@contextmanager
def posing_as(driver=None, lacking=(), pessimistic=False):
    """Uses a simulator with that driver name, minus the features that start with `lacking`."""
    before, device = current_device(), Posing(driver, lacking)
    device.pessimistic = pessimistic
    try:
        yield spv.use_device(device)
    finally:
        spv.use_device(before)
