"""For plugin authors: a dump of the module after each pass, and the time that each takes."""

from __future__ import annotations

import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from spvbuild import ir
from spvbuild.files import write_whole
from spvbuild.plugin import Unit

DUMP, TIMES = "SPVBUILD_DUMP", "SPVBUILD_TIMES"
_DUMPED = re.compile(r"\d\d-.*\.spvasm")


class Trace:
    """The environment asks for it, which reaches a build under pip and a script's first call."""

    def __init__(self) -> None:
        self._folder = os.environ.get(DUMP)
        self._shows_times = os.environ.get(TIMES, "0") not in ("", "0")
        self._times: dict[str, float] = {}
        self._modules: Counter[str] = Counter()
        self._place, self._steps = Path(), 0
        self.is_on = bool(self._folder or self._shows_times)

    def begin(self, name: str, unit: Unit) -> None:
        """`name` is a relative path, which no other module of this build has."""
        if self._folder:
            self._place, self._steps = Path(self._folder, re.sub(r'[<>:"|?*]', "_", name)), 0
            for old in self._place.glob("*.spvasm"):
                if _DUMPED.fullmatch(old.name):
                    old.unlink()
            self._dump("input", unit)

    def after(self, pass_name: str, unit: Unit, seconds: float) -> None:
        self._times[pass_name] = self._times.get(pass_name, 0) + seconds
        self._modules[pass_name] += 1
        if self._folder:
            self._dump(pass_name, unit)

    def show_times(self) -> None:
        if self._shows_times and self._times:
            width = max(map(len, self._times))
            for name, seconds in self._times.items():
                count = f"{self._modules[name]} module{'s' * (self._modules[name] != 1)}"
                print(f"{name:{width}}  {seconds * 1e3:9.1f} ms  {count}", file=sys.stderr)

    def _dump(self, step: str, unit: Unit) -> None:
        stem = f"{self._steps:02}-" + re.sub(r"[^\w-]", "_", step)
        self._steps += 1
        for number, (_, version) in enumerate(unit.versions(), 1):
            text = ir.disassemble(version.module).encode("utf-8", "surrogateescape")
            write_whole(self._place / f"{stem}{f'.{number}' * (version is not unit)}.spvasm", text)


@contextmanager
def tracing() -> Iterator[Trace]:
    trace = Trace()
    yield trace
    trace.show_times()
