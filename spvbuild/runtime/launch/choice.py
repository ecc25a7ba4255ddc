"""One launch's alternative, with every expression evaluated."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from spvbuild.artifact.launch import Schedule
from spvbuild.artifact.pipeline_pass import PipelinePass
from spvbuild.runtime.device.interface import Groups
from spvbuild.runtime.device.lru import remember

if TYPE_CHECKING:
    from spvbuild.runtime.launch.launch_values import LaunchKey
    from spvbuild.runtime.launch.tuning import Search


class PipelineKey(NamedTuple):
    """All that tells one of a program's pipelines from the others."""

    version: int
    constants: tuple[tuple[int, int], ...]
    workgroup: tuple[int, ...]
    shared_bytes: int | None
    """None for the amount that the kernel declares."""
    passes: tuple[PipelinePass, ...]
    settings: Hashable
    """The device's, when the choice was made."""


_TAGS: dict[PipelineKey, object] = {}


class Part(NamedTuple):
    """One dispatch. A grid past the device's limit has several."""

    groups: Groups
    pushed: bytes
    """The push constants that follow the kernel's own."""
    words: tuple[tuple[int, ...], ...]
    """The contents of each implicit buffer that is not constant."""


class Choice:
    """The pipeline that a launch runs, and its dispatches."""

    __slots__ = (
        "key",
        "parts",
        "pipeline",
        "schedule",
        "search",
        "tag",
        "version",
        "whole",
        "work",
    )

    def __init__(
        self, key: LaunchKey, schedule: Schedule, pipeline: PipelineKey, parts: Sequence[Part]
    ) -> None:
        self.key, self.schedule, self.pipeline, self.parts = key, schedule, pipeline, parts
        self.version = pipeline.version
        self.tag = _TAGS.get(pipeline) or remember(_TAGS, pipeline, object())
        """Stands for `pipeline`, and is quicker to hash."""
        self.whole = parts[0] if len(parts) == 1 else None
        self.work = 0
        """About how many loop iterations the launch makes, where tuning needs to know."""
        self.search: Search | None = None
        """Set while tuning is still looking for a better choice."""
