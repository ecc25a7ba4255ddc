import numpy as np

from spvbuild import ir
from tests.support import random_kernels, tools
from tests.support.modules import kernel_from
from tests.support.random_kernels import INVOCATIONS, OUTPUTS, interpreted

PASSES = ("normalize", "folding", "bounds", "aliasing")


def on_the_device(kernel, seed):
    out = np.zeros((INVOCATIONS, OUTPUTS), np.uint32)
    kernel[INVOCATIONS](random_kernels.inputs(seed), out, seed % 9)
    return out


def test_the_referee_agrees_with_the_device():
    (spirv,) = tools.glslc_all([random_kernels.kernel(1)])
    expected = on_the_device(kernel_from(spirv), 1)
    assert [interpreted(ir.read(spirv), 1, at) for at in range(8)] == expected[:8].tolist()


def test_the_passes_change_no_result(seeds, record_property):
    modules = tools.glslc_all([*map(random_kernels.kernel, seeds)])
    for seed, spirv in zip(seeds, modules, strict=True):
        given = spirv
        if seed % 3 == 0:  # In the shapes of an optimising compiler's output.
            given = tools.run(
                "spirv-opt", "--ssa-rewrite", "--merge-blocks", "-", "-o", "-", input=spirv
            )
        ours = kernel_from(given, *PASSES)
        before, after = on_the_device(kernel_from(spirv), seed), on_the_device(ours, seed)
        # Drivers have faults too. Then both modules must still mean the same.
        for at in np.flatnonzero((before != after).any(axis=1)).tolist()[:4]:
            expected = interpreted(ir.read(spirv), seed, at)
            for number, version in enumerate(ours._loaded.build.versions):
                module = ir.read(ours._loaded.module(number))
                assert interpreted(module, seed, at, None, version.checks.lengths) == expected, seed
            blamed = "ours" if after[at].tolist() != expected else "the original"
            record_property(f"seed {seed}", f"the driver is wrong on {blamed}")
