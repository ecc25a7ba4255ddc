"""Times one contestant's path tracer, in a process of its own: `measure.py NAME`."""

import importlib
import json
import sys
import timeit
from dataclasses import astuple
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[2] / "examples/path_tracer"))
SIZE, SAMPLES = 256, 4


def ours():
    from path_tracer import QUADS, SPHERES, Scene

    import spvbuild as spv

    rows = (np.array(list(map(astuple, s)), spv.dtype(type(s[0]))) for s in (SPHERES, QUADS))
    scene, image = Scene(*map(spv.to_device, rows)), spv.zeros((SIZE, SIZE, 3), np.float32)
    assert not scene.render[SIZE, SIZE].plan(image, SAMPLES).checked
    return lambda: (scene.render[SIZE, SIZE](image, SAMPLES), spv.synchronize()), image.numpy


def peer(name):
    from like_taichi import prepare

    return prepare(importlib.import_module(name), SIZE, SAMPLES)


run, result = ours() if sys.argv[1] == "spvbuild" else peer(sys.argv[1])
run()
figures = {
    "seconds": min(timeit.repeat(run, number=1, repeat=10)),
    "quarters": result().reshape(2, SIZE // 2, 2, SIZE // 2, 3).mean((1, 3)).tolist(),
}
print(json.dumps(figures), flush=True)
