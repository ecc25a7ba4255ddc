"""The front ends for SPIR-V that is already compiled: `.spv` and `.spvasm`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from spvbuild import ir
from spvbuild.ir import Module
from spvbuild.plugin import TARGETS, FrontEnd, Job, hookimpl


@hookimpl
def spvbuild_front_ends() -> list[FrontEnd]:
    return [
        FrontEnd("spv", [".spv"], read_binaries, takes_defines=False),
        FrontEnd("spvasm", [".spvasm"], read_texts, takes_defines=False),
    ]


def read_binaries(jobs: Sequence[Job]) -> Iterator[Module]:
    for job in jobs:
        yield _validated(ir.read(job.source.path.read_bytes(), job.source.name), job)


def read_texts(jobs: Sequence[Job]) -> Iterator[Module]:
    for job in jobs:
        text = job.source.path.read_text("utf-8-sig", "surrogateescape")
        yield _validated(ir.assemble(text, job.source.name, TARGETS[job.target]), job)


def _validated(module: Module, job: Job) -> Module:
    from spvbuild.analysis.validity import validate  # Most builds have no such source.

    validate(module, job.source.name)
    return module
