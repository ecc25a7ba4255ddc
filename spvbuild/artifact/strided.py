"""The contract between a launch on strided views and the module that is derived for it.

A kernel addresses each array as if it were contiguous. The derived module cuts such an address
into a *chunk*, which lies in one piece in the view too, and a place in that chunk. The launch
supplies words from which the module finds chunk `c`, in units of `StridedForm.unit`:

    offset + c * stride + sum(c // divisor * correction for each axis but the last)

The words of a view are its offset; its last stride, if it has an axis; and if it has more, each
one's correction and multiplier, and then all their shifts. A division is a multiplication:
`c // divisor` is the high word of `c * multiplier`, shifted right.
"""

from typing import NamedTuple

STRIDED_VIEWS = "strided_views"
"""The name of the pipeline pass that derives the module."""
SHIFT_BITS = 5
MAX_AXES = 1 + 32 // SHIFT_BITS
"""The shifts of all axes but the last share one word."""


class StridedForm(NamedTuple):
    """What a derived module knows of one view. Views of one form share a pipeline."""

    binding: int
    chunk: int
    """The size of a chunk in bytes."""
    unit: int
    """The bytes that the offset and strides count in. It divides `chunk`."""
    axes: int
    """The number of axes that the chunks lie along, or 0 if they are contiguous."""

    @property
    def words(self) -> int:
        """How many words a launch supplies for the view."""
        return 1 + self.axes if self.axes < 2 else 1 + 2 * self.axes
