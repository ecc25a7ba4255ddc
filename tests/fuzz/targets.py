"""Each target has seeds, and a function of bytes that may raise only a `spv.Error` with no cause."""

import ast
import copy
import functools
import linecache
import math
import tempfile
import warnings
from pathlib import Path

import numpy as np

import spvbuild as spv
from spvbuild import ir
from spvbuild.analysis.validity import validate
from spvbuild.builder.pipeline import build_module
from spvbuild.builder.settings import matches, read_settings
from spvbuild.plugin import Unit
from tests.fuzz.edits import edits, some_bytes
from tests.fuzz.manifests import manifest
from tests.support import tools
from tests.support.modules import registry
from tests.support.pages import examples
from tests.support.python_kernels import HEADER

FOLDER = tempfile.TemporaryDirectory(prefix="spvbuild-fuzz-")
SHADERS = [
    *sorted(tools.ROOT.glob("benchmarks/s*/*.comp")),
    *sorted(tools.ROOT.glob("tests/fuzz/*.comp")),
]


def survives(target, data):
    """Whether it gave a result. An error that only wraps an accident of ours is raised again."""
    try:
        target(data)
    except spv.Error as error:
        if error.__cause__ is not None:
            raise
        return False
    return True


def built(module):
    validate(module, "module")
    return build_module(Unit(module, rules=registry().rules), registry().passes(), None)


@functools.cache
def binaries():
    return tools.glslc_all([path.read_text() for path in SHADERS])


def binary(data):
    return built(ir.read(data))


def texts():
    return [tools.spirv_dis(each).encode() for each in binaries()]


def text(data):
    return built(ir.assemble(data.decode(errors="surrogateescape")))


def settings_files():
    return [each.encode() for each in examples("building.md", "toml")]


def settings(data):
    Path(FOLDER.name, "pyproject.toml").write_bytes(data)
    found = read_settings(Path(FOLDER.name))
    for name in ("demo/shaders/matmul.comp", "a b/é.glsl"):
        matches(found.for_source(name).exclude, name)
    return found.all_plugins()


KERNELS = ast.parse((Path(__file__).parent / "kernels.txt").read_text())
_FUNCTIONS = [
    node for node in KERNELS.body if isinstance(node, ast.FunctionDef) and node.decorator_list
]
_NODES = [
    node for function in _FUNCTIONS for statement in function.body for node in ast.walk(statement)
]
_NAMES = [
    *spv.__all__,
    *[
        "abs",
        "min",
        "max",
        "len",
        "range",
        "zip",
        "enumerate",
        "reversed",
        "sum",
        "any",
        "all",
        "round",
        "divmod",
        "pow",
        "print",
        "int",
        "float",
        "bool",
        "type",
        "isinstance",
    ],
]
_NAMES += [f"np.{name}" for name in dir(np) if isinstance(getattr(np, name), np.ufunc)]
_NAMES += [f"math.{name}" for name in dir(math) if name[0] != "_"]
_ODD = "0|-1|2|1.5|1e300|-2**31|2**64|True|None|...|'s'|()|(1, 2)|b'a'|1j|math.nan|TABLE|PAIRS|T|RECORD|u8|Vec3[f32]|i64(1)|f16(2)"


def python_source(data):
    function = copy.deepcopy(_FUNCTIONS[data[0] % len(_FUNCTIONS) if data else 0])
    for choices in edits(data):
        slots = [
            (holder, key, child)
            for node in ast.walk(function)
            for field, value in ast.iter_fields(node)
            for holder, key, child in (
                [(value, at, each) for at, each in enumerate(value)]
                if isinstance(value, list)
                else [(vars(node), field, value)]
            )
            if isinstance(child, ast.expr | ast.stmt | ast.operator | ast.cmpop)
            and field != "decorator_list"
        ]
        holder, key, old = choices.choice(slots)
        kind = next(k for k in (ast.expr, ast.stmt, ast.operator, ast.cmpop) if isinstance(old, k))
        pools = [
            [n for n in nodes if isinstance(n, kind)] for nodes in (_NODES, ast.walk(function))
        ]
        new = choices.choice(choices.choice(pools))
        if kind in (ast.operator, ast.cmpop):
            new = choices.choice(kind.__subclasses__())()
        elif kind is ast.expr and choices.random() < 0.5:
            word = choices.choice(_NAMES if key == "func" else _ODD.split("|"))
            new = ast.parse(word).body[0].value
        holder[key] = copy.deepcopy(new)
    others = [node for node in KERNELS.body if node not in _FUNCTIONS]
    return HEADER + ast.unparse(ast.Module([*others, function], [])) + f"\nk = {function.name}\n"


def python(data):
    names = {"__name__": "fuzzed"}
    try:
        source = python_source(data)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            exec(compile(source, "<fuzzed>", "exec", dont_inherit=True), names)
    except Exception:  # Python itself refuses it.
        return None
    linecache.cache["<fuzzed>"] = (len(source), None, source.splitlines(True), "<fuzzed>")
    return names["k"].spirv


TARGETS = {
    "binary": (binary, binaries),
    "text": (text, texts),
    "manifest": (manifest, some_bytes),
    "settings": (settings, settings_files),
    "python": (python, some_bytes),
}
