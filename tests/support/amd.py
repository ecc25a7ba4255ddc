"""AMD's compiler, which Mesa runs with no GPU: `python -m tests.support.amd` prints, as JSON, what
it makes of every GPU schedule of the plain kernels, and of the encoder's."""

import json
import os
import re
import sys
import tempfile
from unittest import mock

import numpy as np

from tests.support.tools import ROOT

ENVIRONMENT = {"RADV_FORCE_FAMILY": "navi21", "RADV_DEBUG": "shaderstats,nocache"}
FIGURES = ("VGPRs", "Spilled SGPRs", "Spilled VGPRs", "Scratch size", "LDS size", "Instructions")


def statistics(launcher, arguments):
    """For each legal schedule that is meant for a GPU, the compiler's figures by name."""
    *_, key = launcher._prepare(tuple(arguments))
    found = {}
    for choice in launcher._selector.legal(key):
        if choice.schedule.device == "gpu":
            with tempfile.TemporaryFile("w+") as report:  # The driver prints them.
                kept = os.dup(2)
                os.dup2(report.fileno(), 2)
                try:
                    launcher._program.pipeline(key[0], choice.pipeline)
                finally:
                    os.dup2(kept, 2)
                report.seek(0)
                text = report.read()
            figures = (re.search(rf"^{name}: (\d+)", text, re.MULTILINE)[1] for name in FIGURES)
            found[choice.schedule.name] = dict(zip(FIGURES, map(int, figures), strict=True))
    return found


def use_amd():
    """The driver can make pipelines but no fences, so the device gets no queue."""
    import spvbuild as spv

    queue = mock.MagicMock(open_batch=1, finished=0)
    mock.patch("spvbuild.runtime.vulkan.logical.Queue", return_value=queue).start()
    return spv.use_device("RADV")


if __name__ == "__main__":
    os.environ.update(ENVIRONMENT)
    from benchmarks.plain import cases

    use_amd()
    results = {}
    for name in cases.CASES:
        grid, arguments = cases.arguments(name, cases.FOR_A_CPU._replace(row=1024))
        for fastmath in (True, False):
            launcher = cases.our_kernel(name, len(grid), fastmath).members.first[grid]
            results[name + " exact" * (not fastmath)] = statistics(launcher, arguments)
    sys.path.append(str(ROOT / "examples" / "encoder"))
    sys.dont_write_bytecode = True
    from encoder import kernels

    def zeros(*shape):
        return np.zeros(shape, np.float32)

    state, qkv, scores = zeros(256, 384), zeros(256, 1152), zeros(24, 128, 128)
    dense = (384, 256), state, zeros(384, 384), zeros(384), state.copy()
    for name, (grid, *arguments) in {
        **dict.fromkeys(["linear", "linear_gelu", "add_linear"], dense),
        "layer_norm": (256, state, zeros(384), zeros(384), state.copy()),
        "score": ((128, 128, 24), qkv, 12, 32, scores),
        "softmax": ((128, 24), scores, np.zeros(2, np.int32), 12, scores.copy()),
        "attend": ((32, 128, 24), scores, qkv, 12, 32, state),
    }.items():
        launcher = getattr(kernels, name).members.first[grid]
        results[f"encoder {name}"] = statistics(launcher, arguments)
    json.dump(results, sys.stdout)
