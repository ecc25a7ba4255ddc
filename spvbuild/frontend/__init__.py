"""What front ends for C-like shader languages share: reading sources, and calling a compiler."""

from __future__ import annotations

import hashlib
import re
import subprocess
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from spvbuild.ir import Editor, Module
from spvbuild.plugin import BuildError, Job, Source

_COMMENT_OR_STRING = re.compile(r'"[^"\n]*"|//(?:\\\n|.)*|/\*[\s\S]*?(?:\*/|\Z)')
_MOST_REPORT_LINES = 24


def text_of(path: Path, source: Source) -> str:
    text = path.read_text("utf-8-sig", "surrogateescape")
    if "\0" in text:
        raise BuildError(f"{source.name_of(path)} is not UTF-8 text; save it as UTF-8")
    return text


@lru_cache(maxsize=256)
def code_of(text: str) -> str:
    """For searching: spaces in place of the comments, so that every position stays."""

    def blank(found: re.Match[str]) -> str:
        return found[0] if found[0][0] == '"' else re.sub(".", " ", found[0])

    return _COMMENT_OR_STRING.sub(blank, text)


def closure(
    source: Source, needs: Callable[[str, Path, Source], Iterable[Path]]
) -> dict[Path, str]:
    """The text of the source, then of all that it may read, whatever is defined.

    `needs` gives the files that one file's code names.
    """
    found: dict[Path, str] = {}
    pending = [source.path]
    while pending:
        if (path := pending.pop()) not in found:
            found[path] = text_of(path, source)
            pending += needs(code_of(found[path]), path, source)
    return found


def call(command: Sequence[str], folder: str | Path | None = None) -> str:
    """Gives all that the program said."""
    done = subprocess.run(
        command,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
    return done.stdout or f"{Path(command[0]).name} ended with status {done.returncode}"


def identity(program: str, version_flag: str) -> str:
    """The version covers shared libraries, and the bytes cover a patched build or a wrapper."""
    return call([program, version_flag]) + hashlib.sha256(Path(program).read_bytes()).hexdigest()


def define_flags(job: Job) -> list[str]:
    return [f"-D{name}={value}" for name, value in job.defines.items()]


def does_not_compile(job: Job, report: Sequence[str]) -> BuildError:
    defines = ", ".join(f"{name}={value}" for name, value in job.defines.items())
    lines = "".join(f"\n  {line}" for line in report[:_MOST_REPORT_LINES])
    return BuildError(
        f"{job.source.name} does not compile{f' with {defines}' if defines else ''}:{lines}"
    )


def rename_files(module: Module, name_of: Callable[[str], str]) -> None:
    """Put the user's names in the module's lines, in place of those that the compiler saw."""
    edit, name_of = Editor(module), lru_cache(maxsize=None)(name_of)
    for function in module.functions:
        for instruction in function.instructions():
            if line := instruction.line:
                edit.set_line(instruction, line._replace(file=name_of(line.file)))
