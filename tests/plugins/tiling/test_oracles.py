"""Random kernels give through every schedule just what they give without the pass."""

import random
from collections import Counter

import numpy as np
import pytest

import spvbuild as spv
from spvbuild.artifact.encoding import decode, encode
from spvbuild.artifact.manifest import Build
from tests.plugins.tiling import random_tiles
from tests.plugins.tiling.random_nests import Nest
from tests.plugins.tiling.support import (
    OTHER_PASSES,
    PASSES,
    after_launch,
    each_schedule,
    kind_of,
)
from tests.support import random_accesses, tools
from tests.support.modules import kernel_from
from tests.support.python_kernels import module_from

LONGEST = 3000


@pytest.fixture
def driver(monkeypatch):
    """These loops are short, which cannot always be proved."""
    found = spv.devices()[0]
    monkeypatch.setattr(found, "limits", found.limits._replace(max_loop_iterations=0))
    return found


def _outcome(launcher, arguments):
    try:
        return [np.asarray(each).tobytes() for each in after_launch(launcher, arguments)]
    except spv.OutOfBounds as fault:
        return fault.line, fault.array, fault.index, fault.length


def test_loop_nests(seeds, driver, _second_opinion, tmp_path, record_property):
    kinds = Counter()
    for seed in seeds[::5]:
        nest = Nest(seed)
        launcher, arguments = nest.launch(module_from(nest.text, tmp_path).k)
        spv.use_device(_second_opinion)
        expected = after_launch(launcher.using("plain"), arguments)
        for device in (_second_opinion, driver):
            spv.use_device(device)
            for name in each_schedule(launcher, arguments):
                found = after_launch(launcher.using(name), arguments)
                assert all(map(np.array_equal, found, expected)), (seed, device, name, nest.text)
                kinds[kind_of(name)] += 1
    record_property("schedules", dict(kinds))
    assert len(kinds) > 2 or len(seeds) < 20


def test_any_control_flow_and_integer_type(seeds, driver, simulator, record_property):
    seeds, kinds = seeds[::10], Counter()
    modules = tools.glslc_all([random_tiles.Generator(seed).kernel() for seed in seeds])
    for seed, spirv in zip(seeds, modules, strict=True):
        given = spirv
        if seed % 3 == 0:  # In the shapes of an optimising compiler's output.
            flags = ["--merge-return", "--inline-entry-points-exhaustive", "--ssa-rewrite"]
            given = tools.run("spirv-opt", *flags, "--merge-blocks", "-", "-o", "-", input=spirv)
        kernel = kernel_from(given, *PASSES)
        assert decode(encode(kernel._loaded.build), Build, "its manifest") == kernel._loaded.build
        (launcher, arguments), (original, _) = (
            random_tiles.launch(each, seed) for each in (kernel, kernel_from(spirv))
        )
        spv.use_device(simulator)
        expected = _outcome(original, arguments)
        for device in (simulator, driver):
            spv.use_device(device)
            # The driver differs from the simulator on a few kernels, with no pass at all.
            if _outcome(original, arguments) == expected:
                for name in each_schedule(launcher, arguments):
                    assert _outcome(launcher.using(name), arguments) == expected, (seed, name)
                    kinds[kind_of(name)] += 1
    record_property("schedules", dict(kinds))
    assert len(kinds) > 1 or len(seeds) < 3


def _reading_kernels(seed):
    """The bounds oracle's kernel and twin. This kernel only reads, and hashes what it finds."""
    real, twin = (
        text.replace("gl_LocalInvocationID.x", "x % 4u").replace("size_x = 4", "size_x = 8")
        for text in random_accesses.kernels(seed)
    )
    hashed = "hashes[y * 24u + x]"
    real = real.replace("atomicOr(array[same(index)], 0u)", f"{hashed} += array[same(index)] + 1u")
    real = real.replace("int turns = 0;", f"for (uint r = 0; r < (k & 3u); r++) {hashed} += r;")
    return real.replace("shared uint t[12];", _TABLE_AND_HASHES), twin


_TABLE_AND_HASHES = """const uint t[12] = {3u, 1u, 4u, 1u, 5u, 9u, 2u, 6u, 5u, 3u, 5u, 8u};
layout(binding = 4) buffer H { uint hashes[]; };"""


def test_a_schedule_touches_nothing_out_of_bounds_and_hides_no_fault(
    seeds, _second_opinion, record_property, pytestconfig
):
    seeds, counts = seeds[::2], Counter()
    modules = tools.glslc_all([text for seed in seeds for text in _reading_kernels(seed)], "-g")
    for seed, real, twin in zip(seeds, modules[::2], modules[1::2], strict=True):
        plain, kernel = kernel_from(real, *OTHER_PASSES), kernel_from(real, *PASSES)
        generator, twin = random.Random(seed), kernel_from(twin)
        for _ in range(3):
            grid, scalars = random_accesses.launch(generator)
            lengths = _checked_by(twin, grid, scalars, [9, 9, 9])[:3]
            lengths = [min(index + 1, LONGEST) for index in lengths]
            for shorter in (None, generator.randrange(3)):
                lengths = [n - (at == shorter) for at, n in enumerate(lengths)]
                if _checked_by(twin, grid, scalars, lengths)[8]:  # It would run for too long.
                    continue
                arrays = [np.arange(n, dtype=np.uint32) * 7 for n in lengths]
                arguments = [*arrays, np.zeros(25, np.uint32), np.zeros(144, np.uint32), *scalars]
                expected, launcher = _outcome(plain.groups(*grid), arguments), kernel.groups(*grid)
                for name in launcher.schedules(*arguments):
                    assert _outcome(launcher.using(name), arguments) == expected, (seed, name)
                    counts["scheduled"] += name != "plain"
                counts["raised"] += isinstance(expected, tuple)
    for outcome, count in counts.items():
        record_property(outcome, count)
    is_long_run = pytestconfig.getoption("seeds")  # Then a batch may have none by chance.
    assert counts["scheduled"] or is_long_run


def _checked_by(twin, grid, scalars, lengths):
    chosen, block = spv.empty(0).device, np.zeros(25, np.uint32)
    spv.use_device(0)  # Its items race, on purpose.
    twin.groups(*grid)(*(np.zeros(n, np.uint32) for n in lengths), block, *scalars)
    spv.use_device(chosen)
    return block[16:].tolist()
