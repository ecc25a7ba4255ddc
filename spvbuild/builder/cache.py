"""The user's cache of built modules, keyed on content alone."""

from __future__ import annotations

import base64
import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from spvbuild.artifact.encoding import decode, encode
from spvbuild.artifact.manifest import Build
from spvbuild.builder.digests import digest
from spvbuild.builder.files import DRAFT, write_whole
from spvbuild.builder.pipeline import Result
from spvbuild.ir import Line
from spvbuild.plugin import Remark

MOST_BYTES = 512 << 20
_SHARDS = 64
_OURS = re.compile(rf"[0-9a-f]{{32}}|{re.escape(DRAFT)}[0-9a-f]+")
"""An entry, or the draft of one that a killed build left."""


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

    def outline(self) -> Build:
        """Its fields are plain JSON, which encodes as the real ones would."""
        return Build(**json.loads(self.encoded)["content"])


class Cache:
    """An entry is a line each for a digest, the build, the remarks and every module.

    Each shard is trimmed by itself, so that no write has to list the whole cache.
    """

    def __init__(self) -> None:
        self._folder = Path(os.environ.get("SPVBUILD_CACHE") or _usual_folder())
        self._trimmed: set[Path] = set()

    def get(self, key: str) -> Stored | None:
        """None if the entry is missing or damaged: either way it is just built again."""
        with suppress(ValueError, TypeError):
            build, remarks, *modules = (self.read(key) or b"").split(b"\n")
            return Stored(build, list(map(base64.b64decode, modules)), _remarks(remarks))
        return None

    def put(self, key: str, stored: Stored) -> None:
        parts = [stored.encoded, json.dumps(stored.remarks).encode()]
        self.write(key, b"\n".join([*parts, *map(base64.b64encode, stored.modules)]))

    def read(self, key: str) -> bytes | None:
        path = self._path(key)
        with suppress(OSError, ValueError):
            checksum, content = path.read_bytes().split(b"\n", 1)
            if checksum == _checksum(key, content):
                with suppress(OSError):
                    os.utime(path)  # Its time says only when it was last of use.
                return content
        return None

    def write(self, key: str, content: bytes) -> None:
        path = self._path(key)
        with suppress(OSError):  # A read-only home must not stop a build.
            if path.parent not in self._trimmed:
                self._trimmed.add(path.parent)
                _trim(path.parent)
        with suppress(OSError):
            write_whole(path, _checksum(key, content) + b"\n" + content)

    def _path(self, key: str) -> Path:
        return self._folder / f"{int(key, 16) % _SHARDS:02}" / key


def _usual_folder() -> str:
    import platformdirs  # Slow to import.

    return platformdirs.user_cache_dir("spvbuild")


def _trim(shard: Path) -> None:
    """Drop the entries that have gone unused for longest, and nothing that is not an entry."""
    entries = [(each.stat(), each.path) for each in os.scandir(shard) if _OURS.fullmatch(each.name)]
    room = MOST_BYTES // _SHARDS
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        room -= status.st_size
        if room < 0:
            os.unlink(path)


def _checksum(key: str, content: bytes) -> bytes:
    return digest(key.encode() + content).encode()


def _remarks(data: bytes) -> list[Remark]:
    return [
        Remark(author, text, line and Line(*line), is_warning)
        for author, text, line, is_warning in json.loads(data)
    ]
