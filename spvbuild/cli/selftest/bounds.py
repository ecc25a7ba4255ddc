"""Checks that an out-of-bounds access is reported, and touches no other memory."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import spvbuild as spv
from spvbuild import Array, Array2D, i32
from spvbuild.cli.selftest.checks import Check, Comparison
from spvbuild.runtime.simulator.reports import UncheckedAccess

_COUNT, _LENGTH, _UNTOUCHED = 200, 40, -1


@spv.kernel(bounds="raise")
def _gather(indices: Array[i32], table: Array[i32], out: Array[i32]) -> None:
    out[spv.global_id.x] = table[indices[spv.global_id.x]]


@spv.kernel(bounds="zero")
def _gather_or_zero(indices: Array[i32], table: Array[i32], out: Array[i32]) -> None:
    out[spv.global_id.x] = table[indices[spv.global_id.x]]


@spv.kernel(bounds="raise")
def _scatter(indices: Array[i32], table: Array2D[i32]) -> None:
    table[0, indices[spv.global_id.x]] = 1


@spv.kernel(workgroup=64, bounds="raise")
def _through_shared_memory(indices: Array[i32], out: Array[i32]) -> None:
    table = spv.shared(i32, _LENGTH)
    if spv.local_id.x < _LENGTH:
        table[spv.local_id.x] = spv.local_id.x
    spv.barrier()
    if spv.global_id.x < len(indices):
        out[spv.global_id.x] = table[indices[spv.global_id.x]]


@spv.kernel
def _asserting(indices: Array[i32]) -> None:
    assert indices[spv.global_id.x] < _LENGTH, f"too large: {indices[spv.global_id.x]}"


def _indices(bad_index: int) -> Any:
    indices = np.arange(_COUNT, dtype=i32) % _LENGTH
    indices[150] = bad_index
    return indices


def _report(launch: Callable[[Any], None], bad_index: int) -> Comparison:
    found = "no error"
    try:
        launch(_indices(bad_index))
        spv.synchronize()
    except UncheckedAccess:  # The simulator's own check is no report from the module.
        raise
    except spv.OutOfBounds as error:
        found = f"index {error.index} of {error.length}"
    expected = f"index {bad_index} of {_LENGTH}" if bad_index not in range(_LENGTH) else "no error"
    return Comparison(f"the error for index {bad_index}", np.array([found]), expected)


def _reads() -> Iterator[Comparison]:
    table, out = np.arange(_LENGTH, dtype=i32) + 1, np.zeros(_COUNT, i32)
    for bad_index in (_LENGTH, -1, 2**31 - 1, _LENGTH - 1):
        yield _report(partial(_gather[_COUNT], table=table, out=out), bad_index)
    yield Comparison("the next launch", out, table[_indices(_LENGTH - 1)])


def _writes() -> Iterator[Comparison]:
    rows = spv.to_device(np.full((2, _LENGTH), _UNTOUCHED, i32))
    yield _report(partial(_scatter[_COUNT], table=rows), _LENGTH + 3)
    yield Comparison("the next row", rows.numpy()[1], _UNTOUCHED)


def _shared() -> Iterator[Comparison]:
    out = np.zeros(_COUNT, i32)
    for bad_index in (_LENGTH, 0):
        yield _report(partial(_through_shared_memory[_COUNT], out=out), bad_index)
    yield Comparison("the next launch", out, _indices(0))


def _zeros() -> Iterator[Comparison]:
    indices, table = _indices(_LENGTH), np.arange(_LENGTH, dtype=i32) + 1
    _gather_or_zero[_COUNT](indices, table, out := np.ones(_COUNT, i32))
    yield Comparison("the values", out, np.append(table, 0)[indices])


def _assertions() -> Iterator[Comparison]:
    for bad_index in (77, 0):
        found = ""
        try:
            _asserting[_COUNT](_indices(bad_index))
        except AssertionError as error:
            found = str(error)
        is_reported = np.array([f"too large: {bad_index}" in found])
        yield Comparison(f"whether {bad_index} is reported", is_reported, bad_index >= _LENGTH)


CHECKS = [
    Check("reads", _reads),
    Check("writes", _writes),
    Check("shared memory", _shared),
    Check('bounds="zero"', _zeros),
    Check("assertions", _assertions),
]
