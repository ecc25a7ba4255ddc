"""The manifest's JSON form. Reading it makes only the manifest's own tuples.

Each object names its type under the key `is`. A reader gives a missing field its default and skips
a field that it does not know, so only a field that is unsafe to skip needs a new format.
"""

import json
from typing import Any, TypeVar

from spvbuild.artifact.conditions import Value
from spvbuild.artifact.manifest import checksum
from spvbuild.artifact.soundness import TYPES, is_sound
from spvbuild.errors import LoadError

FORMAT = 2
TYPE_KEY = "is"

_Found = TypeVar("_Found")
_TYPES = {type.__name__: type for type in TYPES}


def encode(value: Any) -> bytes:
    """Any of the manifest's tuples, with the format number and a checksum."""
    content = _compact(_plain(value))
    return b'{"format":%d,"checksum":%d,"content":%s}' % (FORMAT, checksum(content), content)


def decode(data: bytes, expected: type[_Found], name: str) -> _Found:
    """The tuple that `encode` was given, by this release or by any earlier one."""
    try:
        document = json.loads(data)
        _require_known(format := document["format"], name)
        content = document["content"]
        if document["checksum"] == checksum(_compact(content)):
            if format == 1:
                from spvbuild.artifact.migration import from_format_1

                content = from_format_1(content)
            if isinstance(found := _typed(content, {}), expected):
                return found
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    raise LoadError(f"{name} is damaged; install its package again")


def _require_known(format: Any, name: str) -> None:
    if type(format) is not int:
        raise TypeError(format)
    formats = f"{name} has format {format}, and this spvbuild reads formats 1 to {FORMAT}"
    if format > FORMAT:
        raise LoadError(f"{formats}: spvbuild is too old for the package, so upgrade spvbuild")
    if format < 1:
        raise LoadError(f"{formats}: the package is too old for spvbuild, so build it again")


def _compact(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def _plain(value: Any) -> Any:
    if not isinstance(value, tuple):
        return value
    items = [_plain(item) if isinstance(item, tuple) else item for item in value]
    if not hasattr(value, "_fields"):
        return items
    return {TYPE_KEY: type(value).__name__, **dict(zip(value._fields, items, strict=True))}


def _typed(value: Any, values: dict[Any, Value]) -> Any:
    """`values` holds the launch values read so far: conditions repeat a few of them many times."""
    if type(value) is list:
        return tuple([_typed(item, values) if type(item) in _NESTED else item for item in value])
    if type(value) is not dict:
        return value
    kind = _TYPES[value[TYPE_KEY]]
    key = kind is Value and (value["kind"], value["name"], *value["place"])
    if key in values:
        return values[key]
    found = kind(**{name: _typed(value[name], values) for name in kind._fields if name in value})
    if not is_sound(found):
        raise ValueError(found)
    if key:
        values[key] = found
    return found


_NESTED = (list, dict)
