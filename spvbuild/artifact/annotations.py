"""Whether a named tuple's fields are of the types that they are annotated with."""

from collections.abc import Callable, Sequence
from functools import cache
from types import UnionType
from typing import Any

Test = Callable[[Any], Any]
_LARGEST = 1 << 32


def has_its_types(found: Any) -> bool:
    return each_passes(_tests_for(found.__class__), found)


def each_passes(tests: Sequence[Test], values: Sequence[Any]) -> bool:
    return len(tests) == len(values) and all(map(_passes, tests, values))


def is_count(value: Any) -> bool:
    """Every `int` in a manifest is one."""
    return type(value) is int and 0 <= value <= _LARGEST


def _passes(test: Test, value: Any) -> Any:
    return test(value)


@cache
def _tests_for(kind: type) -> list[Test]:
    return list(map(_test, kind.__annotations__.values()))


def _test(hint: Any) -> Test:
    parts = getattr(hint, "__args__", ())
    if hint is int:
        return is_count
    if isinstance(hint, UnionType):
        options = list(map(_test, parts))
        return lambda value: any(test(value) for test in options)
    if parts and parts[-1] is ...:
        each = _test(parts[0])
        return lambda value: type(value) is tuple and all(map(each, value))
    if parts:
        tests = list(map(_test, parts))
        return lambda value: type(value) is tuple and each_passes(tests, value)
    is_class = isinstance(hint, type) and hint is not Any
    return lambda value: not is_class or type(value) is hint
