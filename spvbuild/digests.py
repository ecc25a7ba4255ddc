"""Identifies content, for the cache's keys."""

from __future__ import annotations

import hashlib


def digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=16).hexdigest()


def key_of(*plain_values: object) -> str:
    return digest(ascii(plain_values).encode())
