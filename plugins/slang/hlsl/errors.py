"""Shortens the compiler's report to its errors, each with the line as the user wrote it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

_DIAGNOSTIC = re.compile(r"^(?=(?:\w+ )?(?:error|warning|note)\b)", re.MULTILINE)
_PLACED = re.compile(
    r"([a-z ]+)(?:\[\w+\])?: (.*)\n *--> (.+):(\d+):\d+\n(?:.*\n){2} *\| *\^+ *(.*)"
)


def explain(report: str, texts: Mapping[str, str]) -> Iterator[str]:
    """Yield the lines of a shortened report. `texts` has each of the source's files by name."""
    for diagnostic in _DIAGNOSTIC.split(report):
        if diagnostic.startswith("warning"):
            continue
        if (found := _PLACED.match(diagnostic)) and found[3] in texts:
            kind, title, file, line, detail = found.groups()
            yield f"{file}:{line}: {kind}: {detail or title}"
            yield from (f"    {t.strip()}" for t in texts[file].split("\n")[int(line) - 1 :][:1])
        else:
            yield from diagnostic.strip().splitlines()
