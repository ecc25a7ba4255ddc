"""`spvbuild explain`: shows each kernel's bounds checks and schedules, and the passes' remarks."""

from __future__ import annotations

import io
import sys
from functools import partial
from pathlib import Path

from spvbuild.artifact.explanation import explain
from spvbuild.builder.build import build_kernels
from spvbuild.builder.discovery import KernelFile
from spvbuild.builder.trace import Trace
from spvbuild.cli.selection import select_kernels


def run(path: Path, dump: str | None, times: bool) -> None:
    """Print a summary of each kernel under `path`, and then its annotated source."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Sources may hold what a terminal cannot show.
    kernels = [
        ([result.build for result in built.results], partial(_read, built.kernel))
        for built in build_kernels(select_kernels(path).kernels, trace=Trace(dump, times))
    ]
    print(explain(kernels))


def _read(kernel: KernelFile, name: str) -> bytes | None:
    files = {kernel.source.name_of(each): each for each in kernel.files}
    return files[name].read_bytes() if name in files else None
