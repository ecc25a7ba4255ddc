"""Validation against spirv-val, on modules with random mistakes."""

import functools
import random
import re
import subprocess

import spvbuild as spv
from spvbuild import ir
from spvbuild.analysis.validity import validate
from tests.support import tools
from tests.support.mutants import Mutator

SHADERS = [
    *sorted(tools.ROOT.glob("tests/analysis/shaders/*")),
    tools.ROOT / "tests/fuzz/various.comp",
]
LET_THROUGH = re.compile("-(10684|10866|10870|10871)]")
"""Rules that newer spirv-vals have, and that the output of older compilers breaks."""


@functools.cache
def sound_modules():
    sources = [path.read_text() for path in SHADERS]
    return tools.glslc_all(sources) + tools.glslc_all(sources, "--target-env=vulkan1.3", "-O")


def complaint(spirv):
    environment = "vulkan1.1" if spirv[5] <= 3 else "vulkan1.3"
    command = ["spirv-val", "--target-env", environment, "--scalar-block-layout", "-"]
    done = subprocess.run(command, input=spirv, capture_output=True)
    return done.stderr.decode(errors="replace") if done.returncode else ""


def test_the_modules_are_accepted_before_they_are_changed():
    for spirv in sound_modules():
        assert not complaint(spirv)
        validate(ir.read(spirv), "sound")


def test_spirv_val_accepts_each_mutant_that_we_accept(seeds):
    outcomes = set()
    for seed in seeds:
        mutator = Mutator(sound_modules()[seed % len(sound_modules())], random.Random(seed))
        for _ in range(12):
            try:
                module = ir.read(mutator.mutant())
                validate(module, "mutant")
            except spv.Error:
                outcomes.add("refused")
            else:
                outcomes.add("accepted")
                found = complaint(ir.writer.write(module))
                assert not found or LET_THROUGH.search(found), f"seed {seed}"
    assert outcomes == {"refused", "accepted"}
