"""Structs and methods in a built package, whose classes come from another."""

from tests.lang.test_wheels import RUN, installed
from tests.support import tools
from tests.support.python_kernels import HEADER

SHAPES = """
from __future__ import annotations
import os
from dataclasses import dataclass
from spvbuild import Array, f32, i32
Number = f32 if os.environ.get("DEMO_FLOATS") else i32
@dataclass
class Pair:
    first: int
    second: int = 2
@dataclass
class Settings:
    gain: Number
    extra: Array[i32] | None = None
"""
MODELS = """
from dataclasses import dataclass
from shapes import Pair, Settings
@dataclass
class Base:
    settings: Settings
    def value(self):
        raise NotImplementedError
    @spv.kernel
    def run(self, out: Array[i32]) -> None:
        extra = self.settings.extra
        out[0] = int(self.value() * self.settings.gain) + (0 if extra is None else extra[0])
class Tens(Base):
    def value(self):
        pair = Pair(1)
        pair.first *= 10
        return pair.first + pair.second
"""
CALLS = """
import os, demo, shapes
gain = 0.5 if os.environ.get("DEMO_FLOATS") else 2
print(*(run(demo.Tens(shapes.Settings(gain, e)).run) for e in (None, np.int32([100]))))
"""


def test_they_need_no_compiler_until_a_class_differs(project, tmp_path, monkeypatch):
    (other := tmp_path / "other").mkdir()
    (other / "shapes.py").write_text(SHAPES)
    monkeypatch.setenv("PYTHONPATH", str(other))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    project.write({"demo/__init__.py": HEADER + MODELS})
    site = installed(project, tmp_path)

    def results(shapes):
        (other / "shapes.py").write_text(shapes)
        return tools.python(RUN.format(CALLS), site)

    assert results(SHAPES) == "24 124\n[]"
    assert results(SHAPES.replace("= 2", "= 3")).startswith("26 126\n")
    swapped = SHAPES.replace("first: int\n    second: int = 2", "second: int\n    first: int = 2")
    assert results(swapped).startswith("42 142\n")
    monkeypatch.setenv("DEMO_FLOATS", "1")
    assert results(SHAPES).startswith("6 106\n")
