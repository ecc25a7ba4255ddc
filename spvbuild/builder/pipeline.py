"""Takes one module through the passes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from spvbuild import ir
from spvbuild.analysis.reflection import reflect, with_usage
from spvbuild.artifact.manifest import Binary, Build, checksum
from spvbuild.builder.registry import blaming
from spvbuild.ir.collector import collector_paused
from spvbuild.ir.grammar import enum_name
from spvbuild.plugin import TARGETS, Pass, Remark, Unit


class Result(NamedTuple):
    build: Build
    spirv: bytes
    remarks: list[Remark]


@collector_paused()
def run_passes(unit: Unit, passes: Sequence[Pass]) -> None:
    """The module must be well formed, and stays so: a pass that breaks it is named."""
    for current in passes:
        unit.running, before = current.name, unit.edit.changes
        with blaming(f"{unit.name}: the pass {current.name!r} failed"):
            current.run(unit)
            if unit.edit.changes != before:
                unit.edit.settle()
                ir.verify(unit.module, f"{unit.name}: the pass {current.name!r} broke the module")


def build_module(unit: Unit, passes: Sequence[Pass], variant: str | None) -> Result:
    module = unit.module
    ir.verify(module, unit.name)
    if module.version > TARGETS[unit.target]:
        unit.warn("it is SPIR-V {}.{}, which {} need not run".format(*module.version, unit.target))
    with blaming(f"{unit.name}: its interface cannot be read"):
        declared = dict(zip(module.entry_points, reflect(module), strict=True))
    run_passes(unit, passes)
    entries = tuple(with_usage(declared[point], module, point) for point in module.entry_points)
    spirv = ir.write(module)
    capabilities = tuple(enum_name("Capability", found) for found in module.capabilities)
    binary = Binary(checksum(spirv), module.version, capabilities, tuple(module.extensions))
    return Result(Build(variant, binary, entries), spirv, unit.remarks)
