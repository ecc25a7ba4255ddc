"""Keeps the number of a kernel's modules small, by dropping alternatives that only add speed."""

from __future__ import annotations

from spvbuild.plugin import Remark, Unit

MAX_MODULES = 8
"""For each entry point, in one choice of types and defines."""


def limit_modules(unit: Unit) -> None:
    """Schedules go first, the least preferred of each module before the others."""
    limit = MAX_MODULES * max(len(unit.module.entry_points), 1)
    while len(versions := unit.versions()) > limit:
        optional = [
            ((not each.launch.is_plain, rank, position), parent, each)
            for position, (_, parent) in enumerate(versions)
            for rank, (_, each) in enumerate(parent.alternatives)
            if each.is_optional
        ]
        if not optional:
            return
        _, parent, dropped = max(optional, key=lambda found: found[0])
        parent.alternatives = [pair for pair in parent.alternatives if pair[1] is not dropped]
        what = "with fewer checks" if dropped.launch.is_plain else dropped.launch.schedules[0].name
        text = f"a module ({what}) is left out, as a kernel may have only {MAX_MODULES}"
        unit.remarks.append(Remark("build", text))
