"""Reads prebuilt modules and validates them, since some drivers crash on an invalid one."""

from __future__ import annotations

import re
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from spvbuild import ir
from spvbuild.frontend.tools import find_program, tool_fingerprint
from spvbuild.ir import grammar, writer
from spvbuild.ir.model import SourceLocations
from spvbuild.ir.sections import linearize
from spvbuild.plugin import TARGETS, BuildError, Job

# Only the device knows which layouts it takes, so the validator allows all that any may.
_FLAGS = ("--scalar-block-layout", "--workgroup-scalar-block-layout", "--allow-localsizeid")
_ENVIRONMENTS = ("vulkan1.1", "vulkan1.2", "vulkan1.3")
_POSITION = re.compile(r"^error: (?:line |stdin:)(\d+): ", re.MULTILINE)
_UNKNOWN_NUMBER = re.compile(r"Invalid (?:opcode|([\w -]+) operand): (\d+)")
_RECENT_RULES = re.compile(r"VUID-[\w-]+-(10684|10866|10870|10871)\b")
"""Recent rules on layout decorations and memory semantics, which older compilers break."""


def toolchain() -> str:
    """Identify the `spirv-val` on the path, so that a module is validated again by a new one."""
    program = find_program("spirv-val")
    return tool_fingerprint(program, "--version") if program else "no spirv-val"


def read_binaries(jobs: Sequence[Job]) -> Iterator[ir.Module]:
    """Read and validate each job's `.spv` file."""
    for job in jobs:
        yield _load(partial(ir.read, job.source.path.read_bytes()), job)


def read_assembly(jobs: Sequence[Job]) -> Iterator[ir.Module]:
    """Assemble and validate each job's `.spvasm` file."""
    for job in jobs:
        text = job.source.path.read_text("utf-8-sig", "surrogateescape")
        yield _load(partial(ir.assemble, text, version=TARGETS[job.target]), job)


def _load(parse: Callable[..., ir.Module], job: Job) -> ir.Module:
    places: SourceLocations = {}
    module = parse(job.source.name, places=places)
    validate(module, job.source.name, job.target, places)
    return module


def validate(module: ir.Module, name: str, target: str, places: SourceLocations) -> None:
    """Raise `BuildError` if the module is invalid, and warn if `spirv-val` cannot check it."""
    ir.verify(module, name, places)
    if not (program := find_program("spirv-val")):
        _warn(name, "spirv-val is not on PATH; install SPIRV-Tools to find any other damage")
        return
    version = max(module.version, TARGETS[target])
    environment = next(each for each in _ENVIRONMENTS if TARGETS[each] >= version)
    command = [program, "--target-env", environment, *_FLAGS, "-"]
    done = subprocess.run(command, input=writer.write(module), capture_output=True)
    if not done.returncode:
        return
    report = (done.stderr + done.stdout).decode(errors="replace").strip()
    if _is_newer_than_validator(report):
        _warn(name, f"{program} is older than the module's extensions; upgrade SPIRV-Tools")
    elif rule := _RECENT_RULES.search(report):
        _warn(name, f"spirv-val stopped at {rule[0]}; compile it again with a newer compiler")
    else:
        position = _POSITION.search(report)  # It counts instructions from 1.
        numbered = enumerate(linearize(module), 1)
        culprit = dict(numbered).get(int(position[1])) if position else None
        place = places.get(culprit, name) if culprit else name
        reason = _POSITION.sub("", report) or f"it ended with status {done.returncode}"
        raise BuildError(f"{place}: spirv-val rejects the module: {reason}")


def _is_newer_than_validator(report: str) -> bool:
    """Whether the validator stopped at an opcode or an enumerant that our grammar has."""
    if not (unknown := _UNKNOWN_NUMBER.search(report)):
        return False
    known = {kind.lower(): values for kind, values in grammar.ENUM_NAMES.items()}
    kind = re.sub(r"[ -]", "", unknown[1] or "").lower()
    return int(unknown[2]) in (known.get(kind, {}) if kind else grammar.FORMS)


def _warn(name: str, reason: str) -> None:
    print(f"{name}: warning: only the module's structure was checked: {reason}", file=sys.stderr)
