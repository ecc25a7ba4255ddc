"""Compiles HLSL sources with Slang's compiler."""

from __future__ import annotations

import json
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from spvbuild.frontend.includes import read_with_includes, redirect_includes
from spvbuild.frontend.text import joined_code
from spvbuild.frontend.tools import compile_error, read_output
from spvbuild.ir import Editor, Module
from spvbuild.plugin import BuildError, Job
from spvbuild_plugins.slang.compilers import Run, run_all
from spvbuild_plugins.slang.hlsl import dialect
from spvbuild_plugins.slang.hlsl.bindings import bind_resources
from spvbuild_plugins.slang.hlsl.errors import explain
from spvbuild_plugins.slang.hlsl.offsets import pack_vectors
from spvbuild_plugins.slang.hlsl.sources import entry_flags, has_entry_point
from spvbuild_plugins.slang.hlsl.types import add_word_views, clear_sampled_formats, remove_wrappers
from spvbuild_plugins.slang.jobs import common_flags, drop_unused_capabilities

_SPACED_PUNCTUATION = re.compile(r" ?([^\w ]) ?")


def compile_jobs(jobs: Sequence[Job]) -> Iterator[Module]:
    """Compile each job's HLSL source, and yield the modules in order."""
    with tempfile.TemporaryDirectory(prefix="spvbuild-") as folder:
        staged = [_Staged(job, Path(folder, str(number))) for number, job in enumerate(jobs)]
        reports = iter(run_all([run for each in staged for run in each.runs()], Path(folder)))
        for each in staged:
            yield each.finish(next(reports), next(reports))


class _Staged:
    """A copy of one job's files in Slang's dialect, whose lines still name the originals."""

    def __init__(self, job: Job, folder: Path) -> None:
        self._job, self._folder, files = job, folder, read_with_includes(job.source)
        self._code, self._output = joined_code(files), folder / "out.spv"
        self._texts = {job.source.name_of(path): text for path, text in files.items()}
        self._is_row_major = dialect.is_row_major(self._code)
        names: dict[Path | None, str] = {path: f"spvbuild{n}.hlsl" for n, path in enumerate(files)}
        folder.mkdir()
        for number, (path, text) in enumerate(files.items()):
            text = redirect_includes(
                dialect.rewritten(text, number, job.defines, self._is_row_major),
                path,
                job.source,
                names.get,
            )
            shown = json.dumps(job.source.name_of(path), ensure_ascii=False)
            self._write(names[path], f"#line 1 {shown}\n{text}")
        prelude = dialect.prelude(self._code, " ".join(job.defines.values()))
        self._write("main.hlsl", f'{prelude}#include "spvbuild0.hlsl"\n')

    def runs(self) -> tuple[Run, Run]:
        """The runs that preprocess and compile: a module omits some of its declarations."""
        # As "hlsl", a loop's variable would outlive the loop, and hide any other of its name.
        flags = ["-lang", "slang", str(self._folder / "main.hlsl")]
        flags += entry_flags(self._job.source, self._code)
        flags += common_flags(self._job, self._is_row_major)
        return ([*flags, "-E"], self._folder / "preprocessed.spv"), (flags, self._output)

    def finish(self, preprocessor_report: str, report: str) -> Module:
        """Read the compiled module, and give it the interface that its HLSL declares."""
        job = self._job
        tokens = preprocessor_report.partition(dialect.START)[2].partition("\n")[0]
        preprocessed = _SPACED_PUNCTUATION.sub(r"\1", tokens)
        dialect.check_supported(preprocessed, self._is_row_major, job.source)
        if tokens and not has_entry_point(preprocessed):
            raise BuildError(f"{job.source.name} has no entry point with these defines")
        if not self._output.exists():
            raise compile_error(job, list(explain(report, self._texts)))
        edit = Editor(read_output(self._output, job))
        if not tokens:
            raise compile_error(job, preprocessor_report.strip().splitlines())
        drop_unused_capabilities(edit.module)
        remove_wrappers(edit)
        pack_vectors(edit, preprocessed)
        clear_sampled_formats(edit)
        bind_resources(edit, self._code, preprocessed)
        add_word_views(edit, preprocessed)
        return edit.module

    def _write(self, name: str, text: str) -> None:
        (self._folder / name).write_text(text, "utf-8", "surrogateescape")
