"""Writes a module in which each of a package's shaders has its real signature."""

from __future__ import annotations

import keyword
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from inspect import Parameter
from pathlib import Path
from typing import NamedTuple

from spvbuild.artifact.layout import ArrayLayout, Layout, Scalar, Struct
from spvbuild.artifact.manifest import BUFFERS, Entry, Resource
from spvbuild.builder.built import BuiltKernel
from spvbuild.builder.project import Project

FILE = "typed_shaders.py"
FIRST_LINE = '"""The shaders, with their signatures. `spvbuild types` writes this file."""'
_PREAMBLE = f'''{FIRST_LINE}
# ruff: noqa
# fmt: off

from __future__ import annotations

import typing as _t

import numpy as _np

import spvbuild as _spv

_P = _t.ParamSpec("_P")
_T = _t.TypeVar("_T", bound=_np.generic, covariant=True)


class _Array(_t.Protocol[_T]):
    """On the host or on the device."""

    @property
    def dtype(self) -> _np.dtype[_T]: ...
    @property
    def shape(self) -> tuple[int, ...]: ...


_Fields = _t.Union[_t.Mapping[str, _t.Any], _Array[_np.void]]
_Image = _t.Union[_spv.Image, _Array[_np.generic]]
_Int = _t.Union[int, _np.integer[_t.Any]]
_Float = _t.Union[float, _np.floating[_t.Any], _np.integer[_t.Any]]


def _shader(
    package: str, path: str, variant: str | None = None, entry: str | None = None
) -> _t.Callable[[_t.Callable[_P, None]], _spv.Kernel[_P]]:
    kernel: _t.Any = _spv.load(package, path, variant, entry)
    return lambda signature: kernel
'''
_RESERVED = {"str", "int", "float", "tuple", "property"}
_KINDS = {"f": "float", "i": "int", "u": "uint"}


class _Shader(NamedTuple):
    path: list[str]
    qualifiers: list[str]
    """The names of the entry point and the variant, where `load` needs them."""
    load_arguments: str
    entry: Entry


def modules(project: Project, built: Sequence[BuiltKernel]) -> dict[Path, str]:
    """The path and text of the stub module of each outermost package that has shaders."""
    shaders = [each for each in built if not each.kernel.front_end.functions]
    packages = [n for n, f in project.packages.items() if (f / "__init__.py").is_file()]
    by_package: dict[str, list[BuiltKernel]] = {
        name: [] for name, directory in project.packages.items() if is_generated(directory / FILE)
    }
    for each in shaders:
        parts = each.kernel.installed.parent.parts
        enclosing = [".".join(parts[:depth]) for depth in range(1, len(parts) + 1)]
        known = [n for among in (packages, project.packages) for n in enclosing if n in among]
        by_package.setdefault(known[0], []).append(each)
    return {project.packages[n] / FILE: _module(n, found) for n, found in by_package.items()}


def is_generated(path: Path) -> bool:
    """Whether the file exists and was written by `spvbuild types`."""
    return path.is_file() and path.read_text("utf-8-sig", "replace").startswith(FIRST_LINE)


def is_current(path: Path, text: str) -> bool:
    """Whether the file already holds that text."""
    return path.is_file() and path.read_text("utf-8-sig", "replace") == text


def warn_of_stale(project: Project, built: Sequence[BuiltKernel]) -> None:
    """Prints a warning for each stub module that no longer matches its shaders."""
    if any(is_generated(directory / FILE) for directory in project.packages.values()):
        for path, text in modules(project, built).items():
            if is_generated(path) and not is_current(path, text):
                name = path.relative_to(project.root).as_posix()
                print(f"{name}: warning: it is out of date; run `spvbuild types`", file=sys.stderr)


def _module(package: str, built: Sequence[BuiltKernel]) -> str:
    shaders = list(_shaders(package, built))
    shortest = [_identifier(shader.path[-1:] + shader.qualifiers) for shader in shaders]
    uses, names, text = Counter(shortest), set(_RESERVED), _PREAMBLE
    for name, (path, qualifiers, arguments, entry) in zip(shortest, shaders, strict=True):
        name = name if uses[name] == 1 else _identifier(path + qualifiers)
        while name in names or keyword.iskeyword(name):
            name += "_"
        names.add(name)
        text += f"\n\n@_shader({arguments})\ndef {name}({_parameters(entry)}) -> None: ...\n"
    return text


def _shaders(package: str, built: Sequence[BuiltKernel]) -> Iterator[_Shader]:
    for each in sorted(built, key=lambda found: found.kernel.installed.parts):
        path = each.kernel.installed.relative_to(package.replace(".", "/"))
        for build, _, _ in each.results:
            for entry in build.entries:
                options = {"entry": entry.name * (len(build.entries) > 1), "variant": build.variant}
                given = {key: value for key, value in options.items() if value}
                arguments = [repr(package), repr(str(path))]
                arguments += [f"{key}={value!r}" for key, value in given.items()]
                words = [*path.parent.parts, each.stem]
                yield _Shader(words, list(given.values()), ", ".join(arguments), entry)


def _identifier(words: list[str]) -> str:
    name = re.sub(r"\W", "_", "_".join(words)).lstrip("_")
    return name if name.isidentifier() else "shader_" + re.sub(r"\W", "_", name, flags=re.ASCII)


def _parameters(entry: Entry) -> str:
    from spvbuild.runtime.launch.parameters import shader_parameters  # It imports NumPy.

    if entry.stage != "compute":
        return ""
    parameters = shader_parameters(entry, "")
    types = [*map(_resource_type, entry.resources)]
    types += [_value_type(member.layout) for member in entry.push_constants]
    typed = dict(zip(parameters.declared, types, strict=True))
    words = [f"{name}: {typed[name]}" for name in parameters.names]
    kinds = [each.kind for each in parameters.signature.parameters.values()]
    marks = ["/"] * (Parameter.POSITIONAL_ONLY in kinds) + ["*"] * bool(entry.added)
    own = len(words) - len(entry.added)
    return ", ".join([*words[:own], *marks, *words[own:]])


def _resource_type(resource: Resource) -> str:
    if resource.kind in BUFFERS:
        is_uniform = resource.kind == "uniform"
        options = (each for view in resource.views for each in _buffer_types(view, is_uniform))
        one = " | ".join(dict.fromkeys(options))
    elif resource.kind == "combined image":
        one = "_Image | tuple[_Image, _spv.Sampler]"
    else:
        one = "_spv.Sampler" if resource.kind == "sampler" else "_Image"
    return f"_t.Sequence[{one}]" if resource.elements else one or "_t.Any"


def _buffer_types(block: Struct, is_uniform: bool) -> Iterator[str]:
    dtypes = set(_dtypes(block))
    if len(dtypes) == 1:
        dtype = dtypes.pop()
        yield f"_Array[_np.{_KINDS[dtype[0]]}{int(dtype[1:]) * 8}]"
    content = block.members[0].layout if len(block.members) == 1 else block
    if isinstance(content, Scalar) and is_uniform:
        yield _value_type(content)
    while isinstance(content, ArrayLayout):
        content = content.element
    yield "_Fields" if isinstance(content, Struct) else "_t.Mapping[str, _t.Any]"


def _dtypes(layout: Layout) -> Iterator[str]:
    if isinstance(layout, Scalar):
        yield layout.dtype
    elif isinstance(layout, ArrayLayout):
        yield from _dtypes(layout.element)
    else:
        yield from (dtype for member in layout.members for dtype in _dtypes(member.layout))


def _value_type(layout: Layout) -> str:
    if isinstance(layout, Scalar):
        return "_Float" if layout.dtype[0] == "f" else "_Int"
    if isinstance(layout, Struct):
        return "_Fields"
    return f"_t.Sequence[{_value_type(layout.element)}] | _Array[_np.generic]"
