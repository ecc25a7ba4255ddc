"""The manifest's JSON form. Reading it makes only the manifest's own tuples."""

import json
from typing import Any, TypeVar

from spvbuild.artifact.manifest import checksum
from spvbuild.artifact.soundness import TYPES, is_sound
from spvbuild.errors import LoadError

FORMAT = 1
_Found = TypeVar("_Found")
_TYPE_WITH_FIELDS = {frozenset(type._fields): type for type in TYPES}


def encode(value: Any) -> bytes:
    """Any of the manifest's tuples, with the format number and a checksum."""
    content = _compact(_plain(value))
    return b'{"format":%d,"checksum":%d,"content":%s}' % (FORMAT, checksum(content), content)


def decode(data: bytes, expected: type[_Found], name: str) -> _Found:
    try:
        document = json.loads(data)
        if document["format"] != FORMAT:
            raise LoadError(
                f"{name} has format {document['format']!r} and this spvbuild reads format {FORMAT};"
                " upgrade spvbuild"
            )
        content = document["content"]
        is_whole = document["checksum"] == checksum(_compact(content))
        if is_whole and isinstance(found := _typed(content), expected):
            return found
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    raise LoadError(f"{name} is damaged; install its package again")


def _compact(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def _plain(value: Any) -> Any:
    if not isinstance(value, tuple):
        return value
    items = list(map(_plain, value))
    return dict(zip(value._fields, items, strict=True)) if hasattr(value, "_fields") else items


def _typed(value: Any) -> Any:
    if isinstance(value, dict):
        found = _TYPE_WITH_FIELDS[frozenset(value)](**{k: _typed(v) for k, v in value.items()})
        if not is_sound(found):
            raise ValueError(found)
        return found
    return tuple(map(_typed, value)) if isinstance(value, list) else value
