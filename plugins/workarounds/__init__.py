"""The pipeline passes: exact rewrites for particular drivers, in the order in which they run.

The loader imports this table for every kernel, so it imports nothing of the compiler.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from spvbuild.artifact.conditions import Expression, all_of
from spvbuild.artifact.launch import LOOP_LIMIT, Launch
from spvbuild.artifact.pipeline_pass import Contents, PipelinePass

MESA = ("llvmpipe",)
"""Mesa's CPU driver."""
EVERY_DRIVER = ("",)
MESA_LANES = 8
MAX_INLINE_WORDS = 64
"""A longer constant table goes in a buffer."""
_HAS_LOOP_LIMIT = ("<", 0, LOOP_LIMIT)
OPCODES = {"ConstantComposite": 44, "FMul": 133, "FDiv": 136, "LoopMerge": 246}
"""Copied here, as `spvbuild.ir` is slow to import."""


def _pass(name: str, drivers: tuple[str, ...], *rest: Any, **others: Any) -> PipelinePass:
    return PipelinePass(name, f"{__name__}.{name}:run", drivers, *rest, **others)


def _has(*names: str) -> Callable[[Contents], bool]:
    """Whether a module has any of these opcodes or capabilities."""
    return lambda contents: any(
        OPCODES.get(name) in contents.words or name in contents.capabilities for name in names
    )


def _may_have_a_table(contents: Contents) -> bool:
    return contents.words.get(OPCODES["ConstantComposite"], 0) > MAX_INLINE_WORDS // 2


def _on_old_mesa(launch: Launch, workgroup: Sequence[int]) -> Expression:
    """Only Mesa's CPU driver before 26.2 has a loop limit."""
    return _HAS_LOOP_LIMIT


def _may_be_cut(launch: Launch, workgroup: Sequence[int]) -> Expression:
    if launch.max_iterations == 0:
        return 0
    if workgroup[0] % MESA_LANES:  # No bound holds for the idle lanes.
        return _HAS_LOOP_LIMIT
    return all_of(_HAS_LOOP_LIMIT, ("==", 0, ("<=", launch.max_iterations, LOOP_LIMIT)))


PASSES = (
    _pass("tables", EVERY_DRIVER, _may_have_a_table, is_for_speed=True),
    _pass(
        "loop_limit",
        MESA,
        when=_may_be_cut,
        reason="this driver may cut a loop short, which is watched for",
        required=True,
    ),
    _pass("zeros", MESA, _has("FMul", "FDiv")),
    _pass("orders", MESA, _has("Int64"), _on_old_mesa),
    _pass("counters", MESA, _has("LoopMerge")),
    _pass("results", MESA, _has("LoopMerge"), _on_old_mesa),
    _pass("indices", MESA, when=_on_old_mesa),
    _pass("rounding", MESA, _has("Float64")),
)
