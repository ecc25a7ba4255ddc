"""The format of a log: the buffer through which a kernel prints lines and reports errors."""

from typing import NamedTuple

LOG_HEADER = 2
"""A log's first words: how many words of entries are used, and the lowest failed message."""
ENTRY_HEADER = 4
"""An entry's first words: its message's number, and the invocation's x, y and z."""


class Field(NamedTuple):
    """A value in a message, with the conversion and format of an f-string's field."""

    dtype: str
    components: int
    conversion: str
    format: str
    columns: int = 0
    """For a matrix, how many of the components make a row."""

    @property
    def words(self) -> int:
        """How many words the value takes in an entry: at least one for each component."""
        return self.components * -(-int(self.dtype[1:]) // 4)


class Message(NamedTuple):
    """One line of output or one error, as from a `print` or an `assert`."""

    file: str | None
    line: int | None
    is_failure: bool
    parts: tuple[str | Field, ...]

    @property
    def words(self) -> int:
        """How many words an entry with this message takes."""
        return ENTRY_HEADER + sum(part.words for part in self.parts if isinstance(part, Field))
