"""`spvbuild explain`: shows each kernel's bounds checks and schedules, and the passes' remarks."""

from __future__ import annotations

import io
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from spvbuild.artifact.launch import PLAIN
from spvbuild.builder.build import build_kernels
from spvbuild.builder.built import BuiltKernel
from spvbuild.builder.pipeline import Result
from spvbuild.builder.trace import Trace
from spvbuild.cli.selection import select_kernels
from spvbuild.plugin import Remark

_NO_SCHEDULES = "no schedules"
"""A pass starts a remark with this to say why."""


def run(path: Path, dump: str | None, times: bool) -> None:
    """Print a summary of each kernel under `path`, and then its annotated source."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Sources may hold what a terminal cannot show.
    kernels = build_kernels(select_kernels(path).kernels, trace=Trace(dump, times))
    for built in kernels:
        for title, summary in _by_variant(built, _summary):
            print(f"{title}: {summary}")
    for built in kernels:
        for title, remarks in _by_variant(built, partial(_listing, built)):
            print(f"\n== {title}\n{remarks}".rstrip())


def _by_variant(built: BuiltKernel, describe: Callable[[Result], str]) -> Iterator[tuple[str, str]]:
    """A title and a text. Variants that have the same text share them."""
    variants: dict[str, list[str]] = {}
    for result in built.results:
        variants.setdefault(describe(result), []).append(result.build.variant or "default")
    for text, names in variants.items():
        yield built.name + f" ({', '.join(names)})" * (len(variants) > 1), text


def _summary(result: Result) -> str:
    launches = [each.launch for each in result.build.versions]
    fewest, fallback = min(launch.guards for launch in launches), launches[-1].guards
    checks = f"{fewest or 'no'} bounds check{'s' * (fewest != 1)}"
    checks += f" ({fallback} in the fallback)" * (fewest < fallback)
    names = dict.fromkeys(each.name for launch in launches for each in launch.schedules)
    if schedules := [name for name in names if name != PLAIN]:
        return f"{checks}; schedules {', '.join(schedules)}"
    reasons = (remark.text for remark in result.remarks if remark.text.startswith(_NO_SCHEDULES))
    return f"{checks}; {next(reasons, _NO_SCHEDULES)}"


def _listing(built: BuiltKernel, result: Result) -> str:
    """Each line of the source that has remarks, and then the other remarks."""
    source, remarks = built.kernel.source, list(dict.fromkeys(result.remarks))
    files = {source.name_of(each): each for each in built.kernel.files}
    by_file: dict[str, dict[int, list[Remark]]] = {}
    for remark in remarks:
        if remark.line and remark.line[0] in files:
            by_file.setdefault(remark.line[0], {}).setdefault(remark.line[1], []).append(remark)
    listing = []
    for name, by_line in by_file.items():
        listing += [f"-- {name}"] * (name != source.name or len(by_file) > 1)
        # Not `splitlines`, which takes a form feed for the end of a line.
        lines = dict(enumerate(files[name].read_text("utf-8-sig", "replace").split("\n"), 1))
        for number in sorted(by_line):
            text = lines.get(number, "")
            indent = text[: len(text) - len(text.lstrip())]
            listing.append(f"{number:5} | {text}")
            listing += [f"      | {indent}^ {_text(remark)}" for remark in by_line[number]]
    others = (remark for remark in remarks if not remark.line or remark.line[0] not in files)
    return "\n".join([*listing, *(f"{each.line or each.author}: {_text(each)}" for each in others)])


def _text(remark: Remark) -> str:
    return f"warning: {remark.text}" if remark.is_warning else remark.text
