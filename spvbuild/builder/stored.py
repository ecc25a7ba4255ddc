"""Built modules as the user's cache holds them."""

from __future__ import annotations

import base64
import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from spvbuild.artifact.encoding import content_of, decode, encode
from spvbuild.artifact.manifest import Build
from spvbuild.builder.pipeline import Result
from spvbuild.cache import Cache
from spvbuild.ir import Line
from spvbuild.plugin import Remark


@dataclass
class Stored:
    """A result whose build stays JSON until it is needed: a wheel only passes it on."""

    encoded: bytes
    modules: list[bytes]
    remarks: list[Remark]
    decoded: Build | None = None

    @classmethod
    def of(cls, result: Result) -> Stored:
        return cls(encode(result.build), result.modules, result.remarks, result.build)

    def result(self) -> Result:
        self.decoded = self.decoded or decode(self.encoded, Build, "the cache's entry")
        return Result(self.decoded, self.modules, self.remarks)

    def outline(self) -> Any:
        """The build as plain JSON, which encodes as the real one would."""
        return content_of(self.encoded)


def get(cache: Cache, key: str) -> Stored | None:
    """None if the entry is missing or damaged: either way it is just built again."""
    with suppress(ValueError, TypeError):
        build, remarks, *modules = (cache.read(key) or b"").split(b"\n")
        return Stored(build, list(map(base64.b64decode, modules)), _remarks(remarks))
    return None


def put(cache: Cache, key: str, stored: Stored) -> None:
    """An entry is a line each for the build, the remarks and every module."""
    parts = [stored.encoded, json.dumps(stored.remarks).encode()]
    cache.write(key, b"\n".join([*parts, *map(base64.b64encode, stored.modules)]))


def _remarks(data: bytes) -> list[Remark]:
    return [
        Remark(author, text, line and Line(*line), is_warning)
        for author, text, line, is_warning in json.loads(data)
    ]
