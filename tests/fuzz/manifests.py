"""Forged manifests. Their checksums are right, or nothing behind those would be reached."""

import contextlib
import copy
import functools
import importlib
import io
import json
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np

import spvbuild as spv
from spvbuild.artifact.encoding import FORMAT
from tests.fuzz.choices import edits
from tests.support import tools
from tests.support.projects import Project, shader

FOLDER = tempfile.TemporaryDirectory(prefix="spvbuild-fuzz-")
ODD = [None, True, -1, 0, 3, 1 << 31, 1 << 70, 0.5, "", "O8", "../../x", "min", [], ["//", 1], {}]
RESOURCES = """
layout(constant_id = 0) const int N = 2;
layout(binding = 0) buffer A { uint count; vec2 a[]; };
layout(binding = 1) uniform U { float scale[N]; };
layout(binding = 2, r32f) uniform image2D picture;
layout(binding = 3) buffer B { float b[]; } several[2];
"""
PYTHON = """
import spvbuild as spv
LIMITS = {"most": (5, 0.5)}
@spv.kernel
def k(a: spv.Array2D[spv.f32], b: spv.Array2D[spv.f32], c: spv.Array2D[spv.f32], n: int):
    x, y = spv.global_id.xy
    total = 0.0
    for k in range(min(n, 64)):  # A forged type would make n a billion.
        total += a[y, k] * b[k, x]
    c[y, x] = total
@spv.kernel
def noisy(a: spv.Array[spv.i32]):
    assert a[0] < LIMITS["most"][0], f"it is {a[0]:3}"
    print(a[a[spv.global_id.x]])
"""
SOURCES = {
    "sparse.comp": (tools.ROOT / "benchmarks/shaders/sparse_product.comp").read_text(),
    "rich.comp": shader(
        "a[count].x = scale[1] + several[1].b[i]; imageStore(picture, ivec2(i), vec4(1));",
        RESOURCES,
        size=1,
    ),
    "python.py": PYTHON,
}


def floats(*shape):
    return np.zeros(shape, np.float32)


def sparse():
    words = np.zeros(4, np.uint32)
    spv.load("fuzzed", "sparse")[3](words, words, floats(4), floats(4), floats(4), 3)


def rich():
    block, several = {"count": 1, "a": floats(2, 2)}, [floats(2), floats(2)]
    spv.load("fuzzed", "rich")[2](block, floats(2), floats(2, 2), several)


def imported_anew():
    sys.modules.pop("fuzzed.python", None)
    return importlib.import_module("fuzzed.python")


LAUNCHES = {
    "sparse": sparse,
    "rich": rich,
    "python.k": lambda: imported_anew().k[3, 3](floats(3, 3), floats(3, 3), floats(3, 3), 3),
    "python.noisy": lambda: imported_anew().noisy[2](np.ones(2, np.int32)),
}


@functools.cache
def originals():
    """Each manifest's file and content."""
    project = Project(Path(FOLDER.name), package="fuzzed")
    project.write({f"fuzzed/{name}": text for name, text in SOURCES.items()})
    project.write(project.build())
    sys.path.append(str(project.root))
    files = {stem: project.root / f"fuzzed/__spv__/{stem}.json" for stem in LAUNCHES}
    return {stem: (file, json.loads(file.read_bytes())["content"]) for stem, file in files.items()}


def places_in(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from places_in(holder[key])


def forged(content):
    text = json.dumps(content, separators=(",", ":"))
    return f'{{"format":{FORMAT},"checksum":{zlib.crc32(text.encode())},"content":{text}}}'


def manifest(data):
    """It is launched on the chosen device, which should be the simulator."""
    stem = list(LAUNCHES)[sum(data[:1]) % len(LAUNCHES)]
    file, content = copy.deepcopy(originals()[stem])
    for choices in edits(data):
        places = list(places_in(content))
        holder, key = choices.choice(places)
        alike = [h[k] for h, k in places if type(h[k]) is type(holder[key])]
        holder[key] = copy.deepcopy(choices.choice(choices.choice([ODD, alike, alike])))
    file.write_text(forged(content))
    with contextlib.redirect_stdout(io.StringIO()):
        LAUNCHES[stem]()
