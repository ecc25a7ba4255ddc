"""Records what a compile asks of the file system, so that a cache can ask again and compare."""

from __future__ import annotations

import importlib.util
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Literal

from spvbuild.digests import file_digest

Question = Literal["content", "is file", "program", "package"]
Answers = dict[tuple[Question, str], object]
"""The first answer to each question about a path or a name."""

_RECORDED: ContextVar[Answers | None] = ContextVar("probes", default=None)


@contextmanager
def recording() -> Iterator[Answers]:
    """Yield the answers to all that is noted in the block."""
    answers: Answers = {}
    token = _RECORDED.set(answers)
    try:
        yield answers
    finally:
        _RECORDED.reset(token)


def note(question: Question, subject: str | os.PathLike[str]) -> None:
    """Record an answer, if a recording is on. Note a file before reading it."""
    answers = _RECORDED.get()
    if answers is not None and (key := (question, os.fspath(subject))) not in answers:
        answers[key] = _ASK[question](key[1])


def forget(folder: str) -> None:
    """Drop the answers about a temporary folder, which the next process will not have."""
    answers = _RECORDED.get() or {}
    for key in [key for key in answers if key[1].startswith(folder + os.sep)]:
        del answers[key]


def are_unchanged(answers: Answers) -> bool:
    """Whether every question still has its recorded answer."""
    return all(_ASK[question](subject) == old for (question, subject), old in answers.items())


def _identity(path: str | None) -> object:
    with suppress(OSError):
        status = os.stat(path or "")
        return path, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None


_ASK: dict[Question, Callable[[str], object]] = {
    "content": file_digest,
    "is file": os.path.isfile,
    "program": lambda name: _identity(shutil.which(name)),
    "package": lambda name: _identity(getattr(importlib.util.find_spec(name), "origin", None)),
}
