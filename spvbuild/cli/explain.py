"""`spvbuild explain`."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterator
from pathlib import Path

from spvbuild.builder.build import build_kernels
from spvbuild.builder.pipeline import Result
from spvbuild.cli.selection import select_kernels
from spvbuild.plugin import Remark, Source


def run(path: Path) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Sources may hold what a terminal cannot show.
    for built in build_kernels(select_kernels(path).kernels):
        source = built.kernel.source
        files = {source.name_of(each): each for each in built.kernel.files}
        for result in built.results:
            print(*_explain(built.name, source, files, result), sep="\n", end="\n\n")


def _explain(title: str, source: Source, files: dict[str, Path], result: Result) -> Iterator[str]:
    variant = result.build.variant
    yield f"== {title}{f' (variant {variant})' if variant else ''}"
    remarks = list(dict.fromkeys(result.remarks))
    by_line: dict[tuple[str, int], list[Remark]] = {}
    for remark in remarks:
        if remark.line:
            by_line.setdefault(remark.line[:2], []).append(remark)
    for name in dict.fromkeys(name for name, _ in by_line if name in files):
        if name != source.name:
            yield f"-- {name}"
        # Not `splitlines`, which takes a form feed for the end of a line.
        lines = files[name].read_text("utf-8-sig", "replace").removesuffix("\n").split("\n")
        for number, text in enumerate(lines, 1):
            yield f"{number:5} | {text}"
            indent = text[: len(text) - len(text.lstrip())]
            yield from (f"      | {indent}^ {_text(r)}" for r in by_line.pop((name, number), ()))
    for remark in remarks:
        if not remark.line or remark.line[:2] in by_line:
            yield f"{remark.line or remark.author}: {_text(remark)}"


def _text(remark: Remark) -> str:
    return f"warning: {remark.text}" if remark.is_warning else remark.text
