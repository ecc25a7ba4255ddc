"""The simulator's errors, and how they name lines and invocations."""

from __future__ import annotations

from spvbuild.errors import Error, OutOfBounds
from spvbuild.ir import Instruction
from spvbuild.ir.semantics import Components
from spvbuild.runtime.device.faults import overrun, place_of
from spvbuild.runtime.simulator.batch import LANE, Launch
from spvbuild.runtime.simulator.machine import Frame


class Unsupported(Exception):
    """Names what a module uses and the simulator lacks."""


class UncheckedAccess(OutOfBounds):
    """An access out of bounds that the module itself would have let through."""


class SanitizerError(Error):
    """A launch did what Vulkan leaves undefined. It has one paragraph for each finding."""


def value_at(values: Components, position: int) -> int:
    return int(values[position if len(values) > 1 else 0])


def invocation_at(frame: Frame, position: int) -> int:
    return frame.batch.first_invocation + int(frame[LANE][position])


def name_invocation(launch: Launch, number: int) -> str:
    """By its global id, along the axes that the grid has."""
    sizes = [n * size for n, size in zip(launch.groups, launch.shape.workgroup, strict=True)]
    axes = 3 if sizes[2] > 1 else 2 if sizes[1] > 1 else 1
    found = launch.global_id(number)[:axes]
    return f"invocation {found if axes > 1 else found[0]}"


def quote(launch: Launch, instruction: Instruction) -> str:
    """Its place and its source line, as far as they are known."""
    file, line, _ = instruction.line or (None, None, None)
    return place_of(launch.kernel, launch.source, file, line)


def at_line(launch: Launch, instruction: Instruction) -> str:
    return "at " * (instruction.line is not None) + quote(launch, instruction)


def out_of_bounds(
    frame: Frame, position: int, access: Instruction, array: str, index: int, length: int
) -> UncheckedAccess:
    launch = frame.batch.launch
    error = UncheckedAccess(
        f"{overrun(array, index, length)}\n  {quote(launch, access)}\n"
        f"  The simulator stopped {name_invocation(launch, invocation_at(frame, position))} here."
        " The module has no check of its own, so a GPU would not."
    )
    error.file, error.line, _ = access.line or (None, None, None)
    error.kernel, error.array = launch.kernel, array or None
    error.index, error.length = index, length
    return error
