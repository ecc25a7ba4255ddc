"""On Mesa's CPU driver, neighbouring words of an element are loaded as one vector."""

import numpy as np

import spvbuild as spv
from spvbuild import Array, Array2D, f32
from spvbuild.ir import Op, StorageClass
from spvbuild.ir.types import lanes_of, storage_of
from tests.support.posing import posing_as

FIELDS = [("a", "f4", 3), ("n", "i4"), ("b", "f4"), ("h", "f2"), ("c", "f4", 2), ("d", "f8")]
ITEM = np.dtype(FIELDS, align=True)


def check():
    @spv.kernel
    def k(items: Array[ITEM], changed: Array[ITEM], out: Array2D[f32]) -> None:
        i = spv.global_id.x
        item, next_a = items[i], items[i + 1].a.x
        changed[i].a += item.a
        out[i] = *changed[i].a, item.n, item.b, item.h, *item.c, item.d, next_a

    items, rng = np.zeros(10, ITEM), np.random.default_rng(0)
    for name in ITEM.names:
        items[name] = rng.integers(-99, 99, items[name].shape)
    k[9](items, items.copy(), out := np.zeros((9, 10), f32))
    columns = [2 * items["a"], *(items[name] for name in "nbhcd"), np.roll(items["a"][:, 0], -1)]
    assert (out == np.column_stack(columns)[:9]).all()


def test_the_values_are_right():
    check()


def test_only_the_words_of_a_buffer_that_nothing_writes_are_joined():
    with posing_as("llvmpipe") as device:
        check()
    loads = [each for each in device.last_instructions() if each.op == Op.Load]
    in_buffers = (
        each for each in loads if storage_of(each.operands[0]) == StorageClass.StorageBuffer
    )
    assert sorted(n for each in in_buffers if (n := lanes_of(each.type)) > 1) == [2, 4]
