"""Identifies content, for the cache's keys."""

from __future__ import annotations

from _blake2 import blake2b  # It is hashlib's, but that would load OpenSSL at a first launch.


def digest(data: bytes) -> str:
    return blake2b(data, digest_size=16).hexdigest()


def key_of(*plain_values: object) -> str:
    return digest(ascii(plain_values).encode())
