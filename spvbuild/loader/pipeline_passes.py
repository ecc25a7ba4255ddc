"""Runs the pipeline passes on a module, through the user's cache."""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Sequence
from functools import cache

import spvbuild_plugins.workarounds as workarounds
from spvbuild.artifact.encoding import decode, encode
from spvbuild.artifact.manifest import Alternative, Build
from spvbuild.artifact.pipeline_pass import Contents, PipelinePass
from spvbuild.runtime.device.words import instructions
from spvbuild.runtime.launch.pipeline_passes import ModuleCode, PassRunner


def _run(name: str, build: Build, module: ModuleCode, passes: Sequence[PipelinePass]) -> ModuleCode:
    function = build.entries[0].function
    if passes:
        contents = Contents(
            module.version.binary.capabilities, bool(function), _words(module.spirv)
        )
        passes = [each for each in passes if each.applies(contents)]
    if not passes:
        return module
    from spvbuild.cache import Cache  # Most modules on most drivers need no pass.
    from spvbuild.digests import digest, key_of

    names = [(each.name, each.arguments) for each in passes]
    key = key_of(_installation(), names, digest(module.spirv), module.version, function)
    if (entry := Cache().read(key)) is not None:
        version, _, spirv = entry.partition(b"\n")
        return (
            ModuleCode(decode(version, Alternative, "the cache's entry"), spirv)
            if entry
            else module
        )
    from spvbuild.loader.rewriting import rewritten

    result = rewritten(name, module, function, passes)
    Cache().write(key, b"" if result is module else encode(result.version) + b"\n" + result.spirv)
    return result


def _words(spirv: bytes) -> Counter[int]:
    totals = Counter[int]()
    for opcode, words in instructions(spirv):
        totals[opcode] += len(words)
    return totals


@cache
def _installation() -> list[object]:
    """Changes with every install of spvbuild. A digest of its code would slow a first result."""
    files = [sys.executable]
    if not getattr(sys, "frozen", False):
        (folder,) = workarounds.__path__
        files = [os.path.join(folder, n) for n in sorted(os.listdir(folder)) if n.endswith(".py")]
    return [(file, (status := os.stat(file)).st_mtime_ns, status.st_size) for file in files]


RUNNER = PassRunner(workarounds.PASSES, _run)
