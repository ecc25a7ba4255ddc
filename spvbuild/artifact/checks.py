"""What a checked module needs from the host besides its parameters, and what it reports back."""

from typing import NamedTuple

from spvbuild.artifact.conditions import Value

NO_FAULT = 0xFFFFFFFF
UNKNOWN_INDEX = NO_FAULT - 1
INDEX_BIAS = 0x9E3779B9
"""An index is recorded less this, so that -1 and other usual ones are neither of the above."""
MOST_ELEMENTS = (1 << 31) - 1
"""SPIR-V reads an index as signed."""
SPLIT_WORDS = ("first invocation", "first group", "other groups")
LEAST_LOOP_LIMIT = 60_000
"""No driver is known to cut loops short before this many turns."""


class Site(NamedTuple):
    """One check on the device. What a stripped module does not say is None."""

    array: str | None
    file: str | None
    line: int | None
    signed: bool
    length: int | Value | None
    """None where only the device knows it."""
    part: str = ""
    """In words, the axis or slice that `length` is of, if not the whole array."""


class Tile(NamedTuple):
    """For a module whose invocations each do several of the grid's items."""

    workgroup: tuple[int, ...]
    """In place of the kernel's."""
    covers: tuple[int, ...]
    """How many items one such workgroup does, along each axis."""
    lengths: tuple[Value, ...]
    offset: int
    """Where those lengths go in the push constants. The grid's three sizes follow, and end them."""
    row: int | Value | None
    """If it sees a grid of one axis as rows: their length, or the push constant that has it."""


class Checks(NamedTuple):
    guards: int = 0
    """How many places are checked on the device."""
    lengths: tuple[Value, ...] = ()
    """The arrays' true lengths, which the module reads as data."""
    lengths_offset: int | None = None
    """Where they go in the push constants; None puts them in the record."""
    record: tuple[int, ...] | None = None
    """The (set, binding) of a buffer of 32-bit words, all `NO_FAULT` at first."""
    sites: tuple[Site, ...] = ()
    split: tuple[tuple[str, int], ...] | None = None
    """Those of `SPLIT_WORDS` that tell a piece of a grid where it lies, each with its axis. None if
    the module can only run a whole grid."""
    split_offset: int | None = None
    """Where they go in the push constants; None puts them at the end of the record."""
    tile: Tile | None = None

    @property
    def push_bytes(self) -> int:
        """Up to the end of the last hidden word."""
        if self.tile:
            return self.tile.offset + 4 * (len(self.tile.lengths) + 3)
        parts = ((self.lengths_offset, self.lengths), (self.split_offset, self.split or ()))
        return max(0 if offset is None else offset + 4 * len(words) for offset, words in parts)

    @property
    def first_site_word(self) -> int:
        """Word 0 is cleared if a loop was cut. Any lengths follow, and then for each site its
        least index and its length."""
        return 1 + (len(self.lengths) if self.lengths_offset is None else 0)
