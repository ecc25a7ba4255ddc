"""Subgroup operations, with all lanes active and with some.

Vulkan does not say which invocations make up a subgroup, so each reports its own subgroup and lane.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import spvbuild as spv
from spvbuild import Array, Array2D, f16, f32, f64, i8, i32, i64
from spvbuild.cli.selftest.checks import Check, Comparison, Values, short_name, small_numbers

_COUNT, _WORKGROUP = 512, 128
_REFERENCES: dict[str, Callable[[Values], Any]] = {
    "sum": lambda x: x.sum(dtype=x.dtype),
    "min": np.min,
    "max": np.max,
    "inclusive sum": lambda x: x.cumsum(dtype=x.dtype),
    "exclusive sum": lambda x: x.cumsum(dtype=x.dtype) - x,
    "first": lambda x: x[0],
    "elect": lambda x: np.arange(len(x)) == 0,
    "any": lambda x: (x > 8).any(),
    "all": lambda x: (x > -9).all(),
    "ballot": lambda x: (x > 0).sum(),
    "shuffle": lambda x: x[-1],
}
"""Each operation's result from a subgroup's active lanes, in the order of the kernel's rows."""


def _operations(dtype: Any) -> Check:
    @spv.kernel(workgroup=_WORKGROUP)
    def combine(
        values: Array[dtype], active: Array[i32], ids: Array2D[i32], out: Array2D[dtype]
    ) -> None:
        i = spv.global_id.x
        ids[0, i], ids[1, i] = spv.subgroup_id, spv.lane_id
        ids[2, i], ids[3, i] = spv.subgroup_size, spv.num_subgroups
        if active[i]:
            x = values[i]
            results = (
                spv.subgroup_sum(x), spv.subgroup_min(x), spv.subgroup_max(x),
                spv.subgroup_inclusive_sum(x), spv.subgroup_exclusive_sum(x), spv.subgroup_first(x),
                spv.subgroup_elect(), spv.subgroup_any(x > 8), spv.subgroup_all(x > -9),
                spv.popcount(spv.subgroup_ballot(x > 0)).sum(),
                spv.subgroup_shuffle(x, spv.subgroup_max(spv.lane_id)),
            )  # fmt: skip
            for row, result in enumerate(results):
                out[row, i] = dtype(result)

    def run() -> Iterator[Comparison]:
        values, index = small_numbers(dtype, _COUNT), np.arange(_COUNT)
        active = ((index < _COUNT // 2) | (index % 3 != 0)).astype(i32)
        ids, out = np.zeros((4, _COUNT), i32), np.zeros((len(_REFERENCES), _COUNT), dtype)
        combine[_COUNT](values, active, ids, out)
        subgroup, lane, size, count = ids
        subgroups, expected = index // _WORKGROUP * _WORKGROUP + subgroup, np.zeros_like(out)
        for id in np.unique(subgroups[active != 0]):
            members = np.flatnonzero((subgroups == id) & (active != 0))
            members = members[lane[members].argsort()]
            for row, reference in zip(expected, _REFERENCES.values(), strict=True):
                row[members] = reference(values[members])
        yield Comparison("invocations in subgroups", size * count, _WORKGROUP)
        yield Comparison("lane ids", np.sort(subgroup * size + lane), index * _WORKGROUP // _COUNT)
        for label, found, right in zip(_REFERENCES, out, expected, strict=True):
            yield Comparison(label, found + 0, right)  # The sign of a zero sum is open.

    return Check(short_name(dtype), run)


CHECKS = [*map(_operations, (i32, f32, i8, i64, f16, f64))]
