"""Buffers that have been checked, with the hidden inputs that each module needs beside them."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from threading import get_ident
from typing import Any

from spvbuild.artifact.checks import Tile
from spvbuild.runtime.device import Device, Groups, Step
from spvbuild.runtime.faults import Record, Report, expect, raise_faults
from spvbuild.runtime.program import Program
from spvbuild.runtime.recent import remember

_Bound = tuple[Callable[[bytes, Groups], None], bytes, list[Report]]
"""How to dispatch it, its hidden push constants, and what it may report."""


class Target:
    """One set of buffers, bound to each version of a program that has run on them."""

    def __init__(
        self,
        program: Program,
        device: Device,
        spans: tuple[Any, ...],
        measured: tuple[Any, ...],
        shapes: bytes,
    ) -> None:
        self._program, self.device, self._spans = program, device, spans
        self.measured, self.shapes = measured, shapes
        self._plain: dict[int, _Bound] = {}
        """By the choice, for whole grids with nothing to report."""
        self._owned: dict[tuple[Any, ...], _Bound] = program.owned
        self._prints = False

    def launch(self, choice: int, push: bytes, groups: Groups) -> None:
        """`choice` is from `Chooser.choose`."""
        bound = self._plain.get(choice) or self._owned.get((self, choice, get_ident()))
        if bound is None:
            for step, reports in self.steps(choice, push, groups, get_ident()):
                expect(self.device, reports)
                step()
        else:
            dispatch, hidden, reports = bound
            if not reports:
                return dispatch(push + hidden, groups)
            expect(self.device, reports)
            dispatch(push + hidden, groups)
        if self._prints:  # At once, so that its lines come in order with the host's.
            raise_faults(self.device)
        return None

    def steps(
        self, choice: int, push: bytes, groups: Groups, owner: object
    ) -> Iterator[tuple[Step, list[Report]]]:
        """One for each piece of the grid."""
        version = max(choice, ~choice)
        words = self._program.loaded.build.versions[version].checks.split or ()
        sizes = self._program.entry.workgroup
        for first, counts in _pieces(groups, self.device.limits.groups):
            known = {
                "first invocation": [
                    group * size for group, size in zip(first, sizes, strict=True)
                ],
                "first group": first,
                "other groups": [whole - own for whole, own in zip(groups, counts, strict=True)],
            }
            place = tuple(known[word][axis] for word, axis in words)
            key = (self, choice, owner) if choice >= 0 else (self, choice, owner, place)
            bound = self._plain.get(choice) or self._owned.get(key) or self._bind(version, place)
            dispatch, hidden, reports = bound
            if choice >= 0 and not reports:
                self._plain[choice] = bound
            elif not self._prints or owner == get_ident():  # Recorded lines must not share a log.
                remember(self._owned, key, bound)
            yield partial(dispatch, push + hidden, counts), reports

    def _bind(self, version: int, place: tuple[int, ...]) -> _Bound:
        program, spans = self._program, self._spans
        checks, function = program.loaded.build.versions[version].checks, program.entry.function
        lengths, source = program.chooser.lengths(self.measured), program.loaded.source
        pushed = bytearray(max(checks.push_bytes, program.push_bytes))
        true_lengths = [lengths[value] for value in checks.lengths]
        for offset, words in ((checks.lengths_offset, true_lengths), (checks.split_offset, place)):
            if offset is not None:
                struct.pack_into(f"<{len(words)}I", pushed, offset, *words)
        resources = zip(spans, program.entry.resources, strict=False)
        outputs = [span[0] for span, resource in resources if resource.written]
        reports: list[Report] = []
        if checks.record:
            last = place if checks.split_offset is None else ()
            reports.append(
                Record(self.device, program.name, checks, lengths, last, source, outputs)
            )
        if function and function.messages:
            from spvbuild.runtime.log import Log

            # After the record: a bad read may be why an assertion failed.
            reports.append(log := Log(self.device, program.name, function, source, outputs))
            self._prints = log.prints
        spans += tuple(report.span for report in reversed(reports))
        binding = program.pipeline(self.device, version).bind(spans)
        if tile := checks.tile:
            words = [lengths[value] for value in tile.lengths]
            pushed[tile.offset :] = struct.pack(f"<{len(words)}I", *words)
            dispatch = _in_tiles(binding.dispatch, program.entry.workgroup, tile)
            return dispatch, bytes(pushed[program.push_bytes :]), reports
        return binding.dispatch, bytes(pushed[program.push_bytes :]), reports


def _in_tiles(
    dispatch: Callable[[bytes, Groups], None], sizes: tuple[int, ...], tile: Tile
) -> Callable[[bytes, Groups], None]:
    """Takes the kernel's own workgroups, and runs as many of the tiled module's as cover them."""
    (width, height, depth), (across, down, deep), row = sizes, tile.covers, tile.row

    def dispatch_tiles(push: bytes, groups: Groups) -> None:
        x, y, z = groups[0] * width, groups[1] * height, groups[2] * depth
        push += struct.pack("<3I", x, y, z)
        if row:
            length = (
                row if isinstance(row, int) else struct.unpack_from("<I", push, row.place[0])[0]
            )
            x, y = length, -(-x // length)
        dispatch(push, (-(-x // across), -(-y // down), -(-z // deep)))

    return dispatch_tiles


def _pieces(groups: Groups, limits: Any) -> Iterator[tuple[Any, Any]]:
    """Each piece's first workgroup, and how many it has."""
    if 0 in groups:
        yield (0, 0, 0), (0, 0, 0)
    starts = [range(0, count, limit) for count, limit in zip(groups, limits, strict=True)]
    for z, y, x in product(*starts[::-1]):
        left = (groups[0] - x, groups[1] - y, groups[2] - z)
        yield (x, y, z), tuple(map(min, left, limits))
