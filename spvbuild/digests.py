"""Identifies content, for the cache's keys."""

from __future__ import annotations

from hashlib import blake2b


def digest(data: bytes) -> str:
    """A 128-bit hash of the data, in hexadecimal."""
    return blake2b(data, digest_size=16).hexdigest()


def file_digest(path: str) -> str | None:
    """The digest of a file's content, or None if there is no such file."""
    try:
        with open(path, "rb", buffering=0) as file:
            return digest(file.read())
    except OSError:
        return None


def cache_key(*plain_values: object) -> str:
    """A cache key for values whose `repr` is the same in every process."""
    return digest(ascii(plain_values).encode())
