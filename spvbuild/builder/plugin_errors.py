"""Turns what a plugin raises into one error that names the plugin and the place."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from spvbuild.errors import BuildError, Error


@contextmanager
def attribute_errors(culprit: str, wrap_own_errors: bool = False) -> Iterator[None]:
    """Raise any exception as a `BuildError` about `culprit`. By default our own errors pass."""
    try:
        yield
    except Error as error:
        if not wrap_own_errors:
            raise
        raise BuildError(f"{culprit}: {error}") from error
    except (Exception, SystemExit) as error:
        last = error.__traceback__
        while last and last.tb_next:
            last = last.tb_next
        place = f" ({last.tb_frame.f_code.co_filename}:{last.tb_lineno})" if last else ""
        raise BuildError(f"{culprit}: {type(error).__name__}: {error}{place}") from error
