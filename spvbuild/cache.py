"""The user's cache: checksummed entries under keys from `digests`, trimmed by last use."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

from spvbuild.digests import digest
from spvbuild.files import DRAFT, write_whole

MOST_BYTES = 512 << 20
_SHARDS = 64
_OURS = re.compile(rf"[0-9a-f]{{32}}|{re.escape(DRAFT)}[0-9a-f]+")
"""An entry, or the draft of one that a killed process left."""


class Cache:
    """Each shard is trimmed by itself, so that no write has to list the whole cache."""

    def __init__(self) -> None:
        self._folder = Path(os.environ.get("SPVBUILD_CACHE") or _usual_folder())
        self._trimmed: set[Path] = set()

    def read(self, key: str) -> bytes | None:
        """The entry's content, or None if it is missing or damaged."""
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
        with suppress(OSError):  # A read-only home is no error.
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
    entries = []
    for path in filter(lambda each: _OURS.fullmatch(each.name), shard.iterdir()):
        with suppress(FileNotFoundError):  # Another thread has renamed its draft.
            entries.append((path.stat(), path))
    room = MOST_BYTES // _SHARDS
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        room -= status.st_size
        if room < 0:
            os.unlink(path)


def _checksum(key: str, content: bytes) -> bytes:
    return digest(key.encode() + content).encode()
