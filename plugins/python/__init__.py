"""The front end for kernels in typed Python. The compiler is imported only where one is found."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from spvbuild.plugin import FrontEnd, Functions, Live, Part, Pass, Scan, Source, Unit, hookimpl


@hookimpl
def spvbuild_front_ends() -> list[FrontEnd]:
    functions = Functions(compile_sources, compile_live)
    return [FrontEnd("python", [".py"], scan=scan, takes_defines=False, functions=functions)]


@hookimpl
def spvbuild_passes() -> list[Pass]:
    expansions = {"sums": expand_sums, "maths": expand_maths, "positions": expand_positions}
    return [
        Pass("zeroing", zero_arrays, stage="check", before=["races"], required=True),
        Pass("races", resolve_races, stage="check", before=["bounds"], required=True),
        *(
            Pass(name, run, stage="legalize", after=["tiling"], before=["aliasing"], required=True)
            for name, run in expansions.items()
        ),
    ]


def zero_arrays(unit: Unit) -> None:
    if unit.is_python:
        from spvbuild_plugins.python import zeroing

        zeroing.zero_arrays(unit)


def resolve_races(unit: Unit) -> None:
    if unit.is_python:
        from spvbuild_plugins.python.races import versions

        versions.resolve_races(unit)


def expand_sums(unit: Unit) -> None:
    if unit.is_python:
        from spvbuild_plugins.python import sums

        sums.expand_sums(unit)


def expand_maths(unit: Unit) -> None:
    if unit.is_python:
        from spvbuild_plugins.python import maths

        maths.expand_maths(unit)


def expand_positions(unit: Unit) -> None:
    if unit.function and unit.function.matrices:
        from spvbuild_plugins.python import positions

        positions.expand_positions(unit)


def scan(source: Source) -> Scan:
    from spvbuild_plugins.python.project import scanning

    return scanning.scan(source)


def compile_sources(sources: Sequence[Source]) -> Iterable[Sequence[Part]]:
    from spvbuild_plugins.python.project.parent import compile_in_child

    return compile_in_child(sources)


def compile_live(definition: Any, source: Source) -> Live:
    from spvbuild_plugins.python.compiler import compile_kernel

    return compile_kernel(definition, source)
