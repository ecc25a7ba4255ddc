"""The front ends for SPIR-V that is already compiled: `.spv` and `.spvasm`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from spvbuild import ir
from spvbuild.ir import Module
from spvbuild.ir.model import Places
from spvbuild.plugin import TARGETS, FrontEnd, Job, hookimpl


@hookimpl
def spvbuild_front_ends() -> list[FrontEnd]:
    return [
        FrontEnd("spv", [".spv"], read_binaries, takes_defines=False),
        FrontEnd("spvasm", [".spvasm"], read_texts, takes_defines=False),
    ]


def read_binaries(jobs: Sequence[Job]) -> Iterator[Module]:
    for job in jobs:
        yield _validated(partial(ir.read, job.source.path.read_bytes()), job)


def read_texts(jobs: Sequence[Job]) -> Iterator[Module]:
    for job in jobs:
        text = job.source.path.read_text("utf-8-sig", "surrogateescape")
        yield _validated(partial(ir.assemble, text, version=TARGETS[job.target]), job)


def _validated(parse: Callable[..., Module], job: Job) -> Module:
    from spvbuild.analysis.validity import validate  # Most builds have no such source.

    places: Places = {}
    module = parse(job.source.name, places=places)
    validate(module, job.source.name, places)
    return module
