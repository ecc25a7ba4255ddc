"""The user's cache of built modules, keyed on content alone."""

from __future__ import annotations

import base64
import json
import os
from contextlib import suppress
from pathlib import Path

import platformdirs

from spvbuild.artifact import manifest
from spvbuild.builder.files import write_whole
from spvbuild.builder.pipeline import Result
from spvbuild.errors import LoadError
from spvbuild.ir import Line
from spvbuild.plugin import Remark


class Cache:
    """An entry is a line each for a digest, the build, the remarks and every module."""

    def __init__(self) -> None:
        self._folder = Path(
            os.environ.get("SPVBUILD_CACHE") or platformdirs.user_cache_dir("spvbuild")
        )

    def get(self, key: str) -> Result | None:
        """None if the entry is missing or damaged: either way it is just built again."""
        with suppress(OSError, ValueError, LoadError):
            checksum, content = (self._folder / key).read_bytes().split(b"\n", 1)
            if checksum == _checksum(key, content):
                build, remarks, *modules = content.split(b"\n")
                decoded = list(map(base64.b64decode, modules))
                return Result(manifest.decode(build, key), decoded, _remarks(remarks))
        return None

    def put(self, key: str, result: Result) -> None:
        parts = [manifest.encode(result.build), json.dumps(result.remarks).encode()]
        content = b"\n".join([*parts, *map(base64.b64encode, result.modules)])
        with suppress(OSError):  # A read-only home must not stop a build.
            write_whole(self._folder / key, _checksum(key, content) + b"\n" + content)


def _checksum(key: str, content: bytes) -> bytes:
    return manifest.digest(key.encode() + content).encode()


def _remarks(data: bytes) -> list[Remark]:
    return [
        Remark(author, text, line and Line(*line), is_warning)
        for author, text, line, is_warning in json.loads(data)
    ]
