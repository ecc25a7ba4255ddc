"""Reads from a call on device arrays the key under which its prepared launch is cached.

The key is `(grid, *layouts, sharing)`, and then the integers that the manifest's expressions read.
Two calls with one key pass the same checks, and differ only in their memory and other scalars.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import combinations
from operator import itemgetter
from struct import Struct
from typing import Any

from spvbuild.artifact.launch import MAX_ELEMENTS
from spvbuild.runtime.arrays.device_array import DeviceArray
from spvbuild.runtime.device.generated import define, tuple_of
from spvbuild.runtime.launch.launch_values import integer_reader
from spvbuild.runtime.launch.program import Program
from spvbuild.runtime.launch.resources import BufferParameter

KeyReader = Callable[[Any, Sequence[Any]], tuple[Any, tuple[Any, ...], bytes]]
"""Takes a grid and the arguments in order; gives the key, the memories and the packed scalars."""
SizeRule = Callable[[Any], Any]
"""Takes a key; gives the device, sizes, offsets, packed shapes and buffer values, or else None."""
_MAX_COMPARED = 12


def key_reader(program: Program) -> KeyReader:
    """The reader of a program's calls. It raises `AttributeError` for an argument on the host."""
    arguments = tuple(f"a{at}" for at in range(len(program.parameters.names)))
    body = [f"{tuple_of(arguments)} = args"]
    if type(program.resources_in) is itemgetter:
        resources = program.resources_in(arguments)
    else:
        resources = tuple(f"r{at}" for at in range(len(program.buffers)))
        body.append(f"{tuple_of(resources)} = resources_in(args)")
    memories = [f"m{at}" for at in range(len(resources))]
    body += [f"{m} = {r}._memory" for m, r in zip(memories, resources, strict=True)]
    body.append(f"memories = {tuple_of(memories)}")
    body.append(f"push = pack({', '.join(program.scalars_in(arguments))})")
    key = ["grid", *(f"{each}._layout" for each in resources), "sharing(memories)"]
    if len(memories) <= _MAX_COMPARED:
        pairs = combinations(zip(memories, program.is_written, strict=False), 2)
        tests = [f"{a} is {b}" for (a, is_output), (b, other) in pairs if is_output or other]
        key[-1] = f"({' or '.join(tests) or False}) and {key[-1]}"
    places = program.values.pushed_within(program.push.nbytes)
    body.append(f"return {tuple_of(key + ['integers(push)'] * bool(places))}, memories, push")
    names = {
        "pack": program.push.pack_fast,
        "integers": integer_reader(places),
        "sharing": _sharing,
    }
    return define("grid, args", body, resources_in=program.resources_in, **names)


def _sharing(memories: tuple[Any, ...]) -> tuple[int, ...] | bool:
    """For each argument, the last one that has its memory; or False if all differ."""
    last = {memory: at for at, memory in enumerate(memories)}
    return len(last) < len(memories) and tuple(map(last.__getitem__, memories))


def size_rule(program: Program, accepted: Sequence[Any]) -> SizeRule | None:
    """The rule for arrays that differ from `accepted` ones only in their lengths and offsets.

    It gives None unless the full checks would certainly bind those arrays in place too.
    """
    pairs = list(zip(program.buffers, accepted, strict=True))
    if not all(_is_plain(parameter, array) for parameter, array in pairs):
        return None
    device, layouts = accepted[0].device, [f"l{at}" for at in range(len(pairs))]
    names = {f"kind{at}": array._layout.kind for at, array in enumerate(accepted)}
    body = [f"if key[{len(pairs) + 1}]: return"]
    pushed: list[str] = []
    for at, (parameter, array) in enumerate(pairs):
        body.append(f"l{at} = key[{at + 1}]; n{at} = l{at}.nbytes; o{at} = l{at}.offset")
        tests = [f"l{at}.kind == kind{at}", *_size_tests(parameter, array, at)]
        body.append(f"if not ({' and '.join(tests)}): return")
        if parameter.array and (axes := parameter.array.axes) > 1:
            pushed.append(f"*l{at}.shape[:{axes}]")
    sizes, offsets = ([f"{letter}{at}" for at in range(len(layouts))] for letter in "no")
    lengths = tuple_of(program.values.buffer_sources(sizes))
    count = sum(p.array.axes for p, _ in pairs if p.array and p.array.axes > 1)
    shapes = f"pack({', '.join(pushed)})" if pushed else "b''"
    body.append(f"return device, {tuple_of(sizes)}, {tuple_of(offsets)}, {shapes}, {lengths}")
    return define("key", body, device=device, pack=Struct(f"<{count}I").pack, **names)


def _is_plain(parameter: BufferParameter, array: Any) -> bool:
    """Whether an array is contiguous, and was accepted for a reason that its lengths leave be."""
    if type(array) is not DeviceArray or type(parameter) is not BufferParameter:
        return False
    if parameter.array:  # One struct alone may match a whole block.
        return array._view.is_contiguous and (array.size > 1 or array.dtype.kind != "V")
    view = parameter.views[0]
    is_scalar = view.dtype is not None and view.dtype == array.dtype
    return array._view.is_contiguous and view.is_dense and is_scalar


def _size_tests(parameter: BufferParameter, array: DeviceArray, at: int) -> list[str]:
    device, view = array.device, parameter.views[0]
    least = max(parameter.min_bytes, parameter.one_element_bytes, 1)
    most = min(device.limits.buffer_bytes[parameter.resource.kind], MAX_ELEMENTS)
    tests = [f"{least} <= n{at} <= {most}", f"not o{at} % {parameter.alignment(device)}"]
    if parameter.array and array.ndim > (axes := parameter.array.axes):
        tests.append(f"l{at}.shape[{axes}:] == {array.shape[axes:]}")
    elif not parameter.array and view.runtime_array:
        tests.append(f"not (n{at} - {view.runtime_array.offset}) % {view.stride}")
    if array.dtype.itemsize % 4:  # A partial word may need a copy, or a longer binding.
        in_words = parameter.array and parameter.array.is_bound_in_words
        tests.append(f"(not n{at} % 4 or {False if in_words else f'l{at}.ends_allocation'})")
    return tests
