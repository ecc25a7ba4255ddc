"""Counts the device memory that a tape keeps alive, in arrays, for loops of two lengths."""

import gc
import json

from ours import activation, multiply

import spvbuild as spv
from spvbuild.runtime.device.interface import Allocation

N = 1 << 16
x, y, total = (spv.zeros(N) for _ in range(3))


def only_reads():
    multiply[N](x, y, result := spv.empty(N))
    total[...] += result


def live_bytes():
    gc.collect()
    return sum(each.nbytes for each in gc.get_objects() if type(each) is Allocation)


def held(step, count):
    before = live_bytes()
    with spv.Tape() as tape:
        for _ in range(count):
            step()
    after = live_bytes()
    del tape
    return round((after - before) / x.nbytes, 1)


LOOPS = {"Each step only reads": only_reads, "Each step overwrites": lambda: activation[N](x, x)}
print(json.dumps({name: [held(step, 10), held(step, 100)] for name, step in LOOPS.items()}))
