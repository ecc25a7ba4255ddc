"""What a Python kernel's module cannot say about the function that it came from.

The module's resources are the arrays, then the scalars if they are spilled, then any log.
"""

from typing import Any, NamedTuple

from spvbuild.artifact.layout import Layout, Member

PUSH_BYTES = 128
"""What every device has."""
LOG_HEADER = 2
"""A log's first words: how many are used after these, and the least failed assertion's number."""
ENTRY_HEADER = 4
"""Each entry's first words: its message's number, and the invocation's x, y and z."""


class ArrayParameter(NamedTuple):
    name: str
    axes: int
    element: Layout
    stride: int
    is_bound_in_words: bool = False
    """Whether atomics on narrow elements reach the whole of its last 32-bit word."""


class Shown(NamedTuple):
    """A value in a message. Each lane takes one word of the log, or two."""

    dtype: str
    lanes: int
    conversion: str
    format: str


class Message(NamedTuple):
    """One `print` or `assert`."""

    file: str
    line: int
    is_failure: bool
    parts: tuple[str | Shown, ...]


class Function(NamedTuple):
    origin: str
    """Tells it from its module's other kernels of that name."""
    arrays: tuple[ArrayParameter, ...]
    scalars: tuple[Member, ...]
    """As the host packs them. After them come the grid, and the shapes of several axes."""
    is_spilled: bool
    """Whether all those are in a uniform buffer, being too many to push."""
    is_exact: bool
    """Whether it takes the grid, and runs no invocation beyond it."""
    grid_axes: tuple[bool, ...]
    """Whether invocations can tell themselves apart along x, y and z."""
    picks: tuple[tuple[str, str], ...] = ()
    """For one build of a generic kernel: the parameters that choose it, each with its dtype."""
    messages: tuple[Message, ...] = ()
    log_words: int = 0
    """How many words of entries the log holds. The last entry may reach past them."""
    matrices: tuple[str, ...] = ()
    """The cooperative matrices that it needs, as `matrix_feature` names them."""
    sizes: tuple[tuple[str, Any, int], ...] = ()
    """What must be from 1 to some most: its name, an expression in the constants, and that most."""
    constants: tuple[tuple[tuple[str, ...], str], ...] = ()
    """What it read from the modules around it: the way to each value, and its fingerprint."""
    one_invocation: str = ""
    """Why no more than one invocation may be asked for, if that is so."""
    refusals: tuple[tuple[Any, str], ...] = ()
    """Each condition under which a launch would surely race, with the error's message."""


def words_in(message: Message) -> int:
    values = [part for part in message.parts if isinstance(part, Shown)]
    return ENTRY_HEADER + sum(value.lanes * -(-int(value.dtype[1:]) // 4) for value in values)


def matrix_feature(use: str, rows: int, columns: int, dtype: str) -> str:
    """For `Device.has`. `use` is `a`, `b` or `accumulator`."""
    return f"cooperative matrices of {rows}x{columns} {_spelt(dtype)} as {use}"


def product_feature(m: int, n: int, k: int, a: str, b: str, c: str) -> str:
    return f"cooperative products of {m}x{k} {_spelt(a)} by {k}x{n} {_spelt(b)} into {_spelt(c)}"


def _spelt(dtype: str) -> str:
    return f"{dtype[0]}{8 * int(dtype[1:])}"
