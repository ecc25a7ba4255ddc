"""Whether what a manifest holds has the form that the loader counts on.

Its checksum shows damage; this is for one that was edited with care. Above all, no path in it may
lead out of its package, and no dtype may be one of Python's objects. It cannot show that a manifest
describes its own module: whoever can forge one can replace the other.
"""

import re
from itertools import pairwise
from typing import Any

from spvbuild.artifact.annotations import Test, each_passes, has_its_types, is_count
from spvbuild.artifact.conditions import ARITY, PART_KINDS, Value, values_in
from spvbuild.artifact.function import ArrayParameter, Function, Message, Shown
from spvbuild.artifact.launch import ImplicitBuffer, Launch, Schedule, Site
from spvbuild.artifact.layout import Layout, Member, Repeat, Scalar, Struct, extent
from spvbuild.artifact.manifest import (
    BUFFERS,
    IMAGE_SHAPES,
    IMAGES,
    Alternative,
    Binary,
    Build,
    Constant,
    Entry,
    Input,
    Manifest,
    Resource,
)

_INTEGERS = {"b1", *(kind + size for kind in "iu" for size in "1248")}
_DTYPES = {*_INTEGERS, "f2", "f4", "f8"}
_MOST_PUSH_BYTES = 1 << 16
_MOST_LOG_WORDS = 1 << 24


def is_sound(found: Any) -> bool:
    """For one of `TYPES`, whose parts have been checked."""
    rule = _RULES[type(found)]
    try:
        return has_its_types(found) and (rule is None or bool(rule(found)))
    except (LookupError, TypeError, ValueError):
        return False


def unsound_part(found: Any, seen: set[int] | None = None) -> Any:
    """The innermost of `TYPES` that is not sound, or None. `seen` has the ids of sound parts."""
    seen = set() if seen is None else seen
    for part in found:
        if isinstance(part, tuple) and id(part) not in seen:
            if unsound := unsound_part(part, seen):
                return unsound
            seen.add(id(part))
    return found if type(found) in _RULES and not is_sound(found) else None


def _is_inside(path: str) -> bool:
    """On any system."""
    parts = path.replace("\\", "/").split("/")
    return "\0" not in path and path[1:2] != ":" and not {"", ".."}.intersection(parts)


def _is_text(value: Any) -> bool:
    return type(value) is str


_is_dtype, _is_integer = _DTYPES.__contains__, _INTEGERS.__contains__
_is_axis, _is_offset = range(3).__contains__, range(_MOST_PUSH_BYTES).__contains__
_PLACES: dict[str, tuple[Test, ...]] = {
    **dict.fromkeys(["groups", "grid", *PART_KINDS], (_is_axis,)),
    "matrix": (_is_dtype, _is_dtype, _is_dtype, _is_axis),
    "push": (_is_offset, _is_integer),
    "uniform": (is_count, is_count, is_count, _is_integer),
    "length": (is_count, is_count, is_count, lambda stride: is_count(stride) and stride),
    "constant": (is_count, _is_integer, lambda default: type(default) is int),
    **dict.fromkeys(["entry", "feature", "driver", "accurate"], (_is_text,)),
    **dict.fromkeys(["split", "loop limit", "cores", "tiling", "subgroup size"], ()),
}


def _is_expression(value: Any) -> bool:
    if type(value) is not tuple:
        return type(value) in (int, Value)
    return len(value) - 1 in ARITY.get(value[0], ()) and all(map(_is_expression, value[1:]))


def _is_size(value: Any) -> bool:
    """An expression in the specialization constants alone."""
    return _is_expression(value) and _are_of_kind("constant", *values_in(value))


def _are_of_kind(kind: str, *values: Any) -> bool:
    return all(value.kind == kind for value in values if type(value) is Value)


def _is_layout(value: Any) -> bool:
    return isinstance(value, Scalar | Repeat | Struct)


def _is_closed(layout: Layout) -> bool:
    """Whether it has no array whose length the argument decides."""
    if isinstance(layout, Struct):
        return all(_is_closed(member.layout) for member in layout.members)
    return isinstance(layout, Scalar) or layout.length is not None


def _is_element(element: Any, stride: int) -> bool:
    return _is_layout(element) and _is_closed(element) and max(extent(element), 1) <= stride


def _is_repeat(repeat: Repeat) -> bool:
    is_sized = repeat.specialized is None or _is_size(repeat.specialized)
    return is_sized and _is_element(repeat.element, repeat.stride)


def _are_packed(members: tuple[Member, ...]) -> bool:
    """As push constants are: in order, apart, and of a fixed size."""
    edges = [edge for m in members for edge in (m.offset, m.offset + extent(m.layout))]
    is_in_order = all(one <= next for one, next in pairwise([*edges, _MOST_PUSH_BYTES]))
    return is_in_order and _is_closed(Struct(members))


_IMAGE: tuple[Test, ...] = (
    IMAGE_SHAPES.__contains__,
    {*"fiu"}.__contains__,
    _is_text,
    range(1, 5).__contains__,
)


def _is_resource(resource: Resource) -> bool:
    return (
        each_passes(_IMAGE if resource.kind in IMAGES else (), resource.image)
        and bool(resource.views) == (resource.kind in BUFFERS)
        and (
            resource.only_written is None
            if resource.elements is None
            else _is_size(resource.elements)
        )
    )


def _is_shown(shown: Shown) -> bool:
    if not _is_dtype(shown.dtype) or re.search(r"\d{5}", shown.format):
        return False
    if shown.format:  # A wrong one raises here, and not in the middle of a launch.
        number = 0.0 if shown.dtype[0] == "f" else 0
        format("" if shown.conversion else number if shown.lanes == 1 else None, shown.format)
    return 0 < shown.lanes <= 4 and shown.conversion in ("", *"sra")


def _is_function(function: Function) -> bool:
    return (
        len(function.grid_axes) == 3
        and function.log_words <= _MOST_LOG_WORDS
        and _are_packed(function.scalars)
        and all(_is_size(size) for _, size, _ in function.sizes)
        and all(_is_expression(test) and _is_text(text) for test, text in function.refusals)
    )


def _is_the_functions(entry: Entry, function: Function) -> bool:
    """Whether the module takes just what the function gives."""
    buffers = len(function.arrays) + function.is_spilled + bool(function.messages)
    plain = [each for each in entry.resources if each.kind in BUFFERS and each.elements is None]
    sizes = 3 * function.is_exact + sum(array.axes for array in function.arrays if array.axes > 1)
    words = 0 if function.is_spilled else _words(function.scalars) + sizes
    return buffers == len(plain) == len(entry.resources) and words == _words(entry.push_constants)


def _words(members: tuple[Member, ...]) -> int:
    return -(-extent(Struct(members)) // 4)


def _is_entry(entry: Entry) -> bool:
    return (
        len(entry.workgroup) == len(entry.axes) == 3
        and all(map(_is_size, (*entry.workgroup, *entry.array_lengths, entry.shared_bytes)))
        and len({(each.set, each.binding) for each in entry.resources}) == len(entry.resources)
        and _are_packed(entry.push_constants)
        and (entry.function is None or _is_the_functions(entry, entry.function))
    )


def _is_implicit_buffer(buffer: ImplicitBuffer) -> bool:
    return (
        0 < len(buffer.words) >= buffer.first_site + 2 * len(buffer.sites)
        and all(position < len(buffer.words) for position, _ in buffer.errors)
        and (not buffer.is_constant or all(map(is_count, buffer.words)))
        and _are_of_kind("length", *(site.length for site in buffer.sites))
    )


def _is_launch(launch: Launch) -> bool:
    return (
        len(launch.groups) == len(launch.workgroup) in (0, 3)
        and bool(launch.schedules)
        and all(_is_offset(offset) and offset % 4 == 0 for offset, _ in launch.pushed)
        and all(map(_is_expression, launch.expressions()))
    )


def _fits(launch: Launch, entries: tuple[Entry, ...]) -> bool:
    """Whether the implicit arguments leave the entries' own parameters alone."""
    places = {(each.set, each.binding) for entry in entries for each in entry.resources}
    pushed = max(_words(entry.push_constants) for entry in entries)
    return places.isdisjoint(buffer[:2] for buffer in launch.buffers) and all(
        offset >= 4 * pushed for offset, _ in launch.pushed
    )


def _is_name_part(text: str) -> bool:
    return _is_inside(f"_{text}_") and not {"/", "\\"}.intersection(text)


def _is_build(build: Build) -> bool:
    can_launch = all(entry.stage == "compute" and not entry.unsupported for entry in build.entries)
    return (
        _is_name_part(build.variant or "")
        and bool(build.entries)
        and build.versions[-1].condition == 1
        and build.versions[-1].launch.is_plain
        and all(len(entry.features) in (0, len(build.versions)) for entry in build.entries)
        and (not can_launch or all(_fits(each.launch, build.entries) for each in build.versions))
    )


_RULES: dict[Any, Test | None] = {
    Scalar: lambda scalar: _is_dtype(scalar.dtype),
    Repeat: _is_repeat,
    Member: lambda member: _is_layout(member.layout),
    Struct: None,
    Value: lambda value: each_passes(_PLACES[value.kind], value.place),
    Resource: _is_resource,
    Constant: lambda constant: _is_dtype(constant.dtype),
    ArrayParameter: lambda array: 0 < array.axes <= 4 and _is_element(array.element, array.stride),
    Shown: _is_shown,
    Message: None,
    Function: _is_function,
    Entry: _is_entry,
    Site: None,
    ImplicitBuffer: _is_implicit_buffer,
    Schedule: lambda schedule: schedule.device in ("gpu", "cpu"),
    Launch: _is_launch,
    Binary: lambda binary: len(binary.version) == 2,
    Alternative: lambda version: (
        _is_expression(version.condition) and _is_name_part(version.suffix)
    ),
    Build: _is_build,
    Input: lambda input: _is_inside(input.path),
    Manifest: lambda manifest: manifest.builds,
}
TYPES = tuple(_RULES)
