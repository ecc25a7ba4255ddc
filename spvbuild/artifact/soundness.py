"""Whether what a manifest holds has the form that the loader counts on.

Its checksum shows damage; this is for one that was edited with care. Above all, no path in it may
lead out of its package, and no dtype may be one of Python's objects.
"""

from collections.abc import Callable
from functools import cache
from types import UnionType
from typing import Any

from spvbuild.artifact.conditions import ARITY, Value, values_in
from spvbuild.artifact.layout import Record, Repeat, Scalar, extent

_DTYPES = {"b1", "f2", "f4", "f8", *(kind + size for kind in "iu" for size in "1248")}
_LARGEST = 1 << 32
_MOST_BYTES = 1 << 16
"""Of push constants, and so of any offset into them."""


def is_sound(found: Any) -> bool:
    """For one of the manifest's tuples, whose parts have been checked."""
    kind: type = type(found)
    tests = _tests_for(kind)
    rule = _RULES.get(kind.__name__)
    return all(map(_passes, tests, found)) and (rule is None or bool(rule(found)))


def _passes(test: Callable[[Any], bool], value: Any) -> bool:
    return test(value)


@cache
def _tests_for(kind: type) -> list[Callable[[Any], bool]]:
    return [_test(hint) for hint in kind.__annotations__.values()]


def _test(hint: Any) -> Callable[[Any], bool]:
    parts = getattr(hint, "__args__", ())
    if hint is int:
        return lambda value: type(value) is int and 0 <= value <= _LARGEST
    if isinstance(hint, UnionType):
        options = list(map(_test, parts))
        return lambda value: any(test(value) for test in options)
    if parts and parts[-1] is ...:
        each = _test(parts[0])
        return lambda value: type(value) is tuple and all(map(each, value))
    if parts:
        tests = list(map(_test, parts))
        return lambda v: type(v) is tuple and len(v) == len(tests) and all(map(_passes, tests, v))
    is_class = isinstance(hint, type) and hint is not Any
    return lambda value: not is_class or type(value) is hint


def _is_expression(value: Any) -> bool:
    if type(value) is not tuple:
        return type(value) in (int, Value)
    return len(value) - 1 in ARITY.get(value[0], ()) and all(map(_is_expression, value[1:]))


def _is_size(value: Any) -> bool:
    """An expression in the specialization constants alone."""
    return _is_expression(value) and all(each.kind == "constant" for each in values_in(value))


def _is_size_or_none(value: Any) -> bool:
    return value is None or _is_size(value)


def _is_resource(resource: Any) -> bool:
    is_buffer = resource.kind in ("storage", "uniform")
    return _is_size_or_none(resource.elements) and bool(resource.views) >= is_buffer


def _is_layout(value: Any) -> bool:
    return isinstance(value, Scalar | Repeat | Record)


def _is_repeat(repeat: Any) -> bool:
    fits = _is_layout(repeat.element) and extent(repeat.element) <= repeat.stride
    return fits and _is_size_or_none(repeat.specialized)


def _is_inside(path: str) -> bool:
    """On any system."""
    parts = path.replace("\\", "/").split("/")
    return "\0" not in path and path[1:2] != ":" and not {"", ".."}.intersection(parts)


_is_count, _is_text = _test(int), _test(str)
_is_dtype = _DTYPES.__contains__
_is_axis = range(3).__contains__
_is_offset = range(_MOST_BYTES).__contains__
_PLACES: dict[str, tuple[Callable[[Any], Any], ...]] = {
    "groups": (_is_axis,),
    "grid": (_is_axis,),
    "push": (_is_offset, _is_dtype),
    "uniform": (_is_count, _is_count, _is_count, _is_dtype),
    "length": (_is_count, _is_count, _is_count, lambda stride: _is_count(stride) and stride),
    "constant": (_is_count, _is_dtype, lambda default: type(default) is int),
    **dict.fromkeys(["entry", "feature", "driver"], (_is_text,)),
    **dict.fromkeys(["split", "loop limit", "cores", "tiling"], ()),
}


def _is_value(value: Value) -> bool:
    tests = _PLACES[value.kind]
    return len(tests) == len(value.place) and all(map(_passes, tests, value.place))


def _is_entry(entry: Any) -> bool:
    sizes = (*entry.workgroup, *entry.array_lengths, entry.shared_bytes)
    is_pushed = all(_is_offset(member.offset) for member in entry.push_constants)
    return len(entry.workgroup) == len(entry.axes) == 3 and is_pushed and all(map(_is_size, sizes))


def _is_build(build: Any) -> bool:
    is_named = build.variant is None or (
        _is_inside(f"_{build.variant}_") and "/" not in build.variant
    )
    return is_named and bool(build.entries) and build.versions[-1].condition == 1


def _are_checks(checks: Any) -> bool:
    offsets = (checks.lengths_offset or 0, checks.split_offset or 0)
    return all(map(_is_offset, offsets)) and len(checks.record or (0, 0)) == 2


def _is_tile(tile: Any) -> bool:
    sizes = (*tile.workgroup, *tile.covers)
    return len(tile.workgroup) == len(tile.covers) == 3 and all(sizes) and _is_offset(tile.offset)


_RULES: dict[str, Callable[[Any], Any]] = {
    "Scalar": lambda scalar: _is_dtype(scalar.dtype),
    "Repeat": _is_repeat,
    "Member": lambda member: _is_layout(member.layout),
    "Value": _is_value,
    "Resource": _is_resource,
    "Constant": lambda constant: _is_dtype(constant.dtype),
    "Shown": lambda s: _is_dtype(s.dtype) and 0 < s.lanes <= 4 and s.conversion in ("", *"sra"),
    "Function": lambda function: all(_is_size(size) for _, size, _ in function.sizes),
    "Entry": _is_entry,
    "Tile": _is_tile,
    "Checks": _are_checks,
    "Version": lambda version: _is_expression(version.condition),
    "Build": _is_build,
    "Input": lambda input: _is_inside(input.path),
    "Manifest": lambda manifest: manifest.builds,
}
