"""Each target has seeds, and a function of bytes that may raise only a `spv.Error` with no cause."""

import functools
import tempfile
from pathlib import Path

import spvbuild as spv
from spvbuild import ir
from spvbuild.builder.pipeline import build_module
from spvbuild.builder.settings import matches, read_settings
from spvbuild.plugin import Unit
from spvbuild_plugins.spirv.prebuilt import validate
from tests.fuzz.choices import some_bytes
from tests.fuzz.python_sources import python
from tests.support import tools
from tests.support.modules import registry
from tests.support.pages import examples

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
    validate(module, "module", "vulkan1.1", {})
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


TARGETS = {
    "binary": (binary, binaries),
    "text": (text, texts),
    "settings": (settings, settings_files),
    "python": (python, functools.partial(some_bytes, 300)),
}
