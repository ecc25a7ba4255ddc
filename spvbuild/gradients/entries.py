"""What a tape keeps of one effect."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

from spvbuild.gradients.places import Place
from spvbuild.gradients.store import Gradients


class Entry(ABC):
    """One step of a tape. It holds no array whose values it does not need."""

    reads: Sequence[Place]
    """The arrays with floats that its results depend on."""
    writes: Sequence[Place]
    """The arrays with floats that it writes."""
    replaces: bool
    """Whether every element of `writes` gets a new value."""

    @abstractmethod
    def reverse(self, gradients: Gradients, active: set[Place]) -> None:
        """Turns the gradients after the step into those before it.

        `active` has those of `reads` and `writes` that depended on a source before the step.
        """
