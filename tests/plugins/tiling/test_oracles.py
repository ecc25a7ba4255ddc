"""Random kernels, tiled whether they gain or not."""

import random
from collections import Counter

import numpy as np

import spvbuild as spv
from spvbuild.artifact.encoding import decode, encode
from spvbuild.artifact.manifest import Build
from tests.plugins.tiling import random_tiles
from tests.plugins.tiling.support import PASSES, has_tiles, is_tiled, plain_and_tiled
from tests.support import random_accesses, tools
from tests.support.modules import kernel_from

LONGEST = 3000


def test_tiles_change_no_result_on_either_device(
    seeds, any_shape, simulator, monkeypatch, record_property
):
    driver = spv.devices()[0]
    # These loops are short, which cannot always be proved.
    monkeypatch.setattr(driver, "limits", driver.limits._replace(loop_turns=0))
    seeds = seeds[::4]
    modules = tools.glslc_all([random_tiles.Generator(seed).kernel() for seed in seeds])
    count = 0
    for seed, spirv in zip(seeds, modules, strict=True):
        any_shape.seed(seed)
        given = spirv
        if seed % 3 == 0:  # In the shapes of an optimising compiler's output.
            flags = ["--merge-return", "--inline-entry-points-exhaustive", "--ssa-rewrite"]
            given = tools.run("spirv-opt", *flags, "--merge-blocks", "-", "-o", "-", input=spirv)
        if not has_tiles(tiled := kernel_from(given, *PASSES)):
            continue
        assert decode(encode(tiled._loaded.build), Build, "its manifest") == tiled._loaded.build
        spv.use_device(simulator)
        expected, _ = random_tiles.results(original := kernel_from(spirv), seed)
        found, was_tiled = random_tiles.results(tiled, seed)
        assert np.array_equal(found, expected), seed
        count += was_tiled
        spv.use_device(driver)
        if not np.array_equal(random_tiles.results(tiled, seed)[0], expected):
            # The driver differs from the simulator on a few kernels, with no pass at all.
            assert not np.array_equal(random_tiles.results(original, seed)[0], expected), seed
    record_property("tiled", count)
    assert count or len(seeds) < 5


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


def _outcome(launcher, arguments):
    arguments[4][:] = 0
    try:
        launcher(*arguments)
    except spv.OutOfBounds as fault:
        return fault.line, fault.array, fault.index, fault.length
    return arguments[4].tolist()


def test_tiles_touch_nothing_out_of_bounds_and_hide_no_fault(
    seeds, any_shape, _second_opinion, record_property, pytestconfig
):
    seeds = seeds[::2]
    modules = tools.glslc_all([text for seed in seeds for text in _reading_kernels(seed)], "-g")
    counts = Counter()
    for seed, real, twin in zip(seeds, modules[::2], modules[1::2], strict=True):
        any_shape.seed(seed)
        (plain, tiled), twin = plain_and_tiled(real), kernel_from(twin)
        generator = random.Random(seed)
        for _ in range(4 * has_tiles(tiled)):
            grid, scalars = random_accesses.launch(generator)
            lengths = _checked_by(twin, grid, scalars, [9, 9, 9])[:3]
            lengths = [min(index + 1, LONGEST) for index in lengths]
            for shorter in (None, generator.randrange(3)):
                lengths = [n - (at == shorter) for at, n in enumerate(lengths)]
                if _checked_by(twin, grid, scalars, lengths)[8]:  # It would run for too long.
                    continue
                arrays = [np.arange(n, dtype=np.uint32) * 7 for n in lengths]
                arguments = [*arrays, np.zeros(25, np.uint32), np.zeros(144, np.uint32), *scalars]
                expected = _outcome(plain.groups(*grid), arguments)
                assert _outcome(tiled.groups(*grid), arguments) == expected, (seed, grid, scalars)
                counts["tiled"] += is_tiled(tiled.groups(*grid), *arguments)
                counts["raised"] += isinstance(expected, tuple)
    for outcome, count in counts.items():
        record_property(outcome, count)
    is_long_run = pytestconfig.getoption("seeds")  # Then a batch may have none by chance.
    assert counts["tiled"] or is_long_run


def _checked_by(twin, grid, scalars, lengths):
    chosen, block = spv.empty(0).device, np.zeros(25, np.uint32)
    spv.use_device(0)  # Its items race, on purpose.
    twin.groups(*grid)(*(np.zeros(n, np.uint32) for n in lengths), block, *scalars)
    spv.use_device(chosen)
    return block[16:].tolist()
