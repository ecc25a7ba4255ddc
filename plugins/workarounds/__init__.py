"""The pipeline passes: exact rewrites for particular drivers, in the order in which they run.

The loader imports this table for every kernel, so it imports nothing of the compiler.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from spvbuild.artifact.conditions import Expression, Value, all_of
from spvbuild.artifact.launch import LOOP_LIMIT, Launch
from spvbuild.artifact.pipeline_pass import Contents, PipelinePass

MESA = ("llvmpipe",)
"""Mesa's CPU driver."""
NVIDIA = ("NVIDIA",)
"""NVIDIA's own driver. Mesa's for the same cards is called NVK."""
MOLTENVK = ("MoltenVK",)
SWIFTSHADER = ("SwiftShader",)
EVERY_DRIVER = ("",)
MESA_LANES = 8
MAX_INLINE_WORDS = 64
"""A longer constant table goes in a buffer."""
_HAS_LOOP_LIMIT = ("<", 0, LOOP_LIMIT)
_SUBGROUP_SIZE = Value("subgroup size", (), "subgroup size")
OPCODES = {"ConstantComposite": 44, "ConvertSToF": 111, "ConvertUToF": 112}
OPCODES |= {"FAdd": 129, "FSub": 131, "FMul": 133, "FDiv": 136, "LoopMerge": 246}
OPCODES |= {"ExtInst": 12, "Label": 248, "GroupNonUniformBroadcastFirst": 338}
OPCODES |= {"BitwiseOr": 197, "BitwiseXor": 198, "BitwiseAnd": 199, "BitFieldInsert": 201}
"""Copied here, as `spvbuild.ir` is slow to import."""


def _pass(name: str, drivers: tuple[str, ...], *rest: Any, **others: Any) -> PipelinePass:
    return PipelinePass(name, f"{__name__}.{name}:run", drivers, *rest, **others)


def _has(*names: str) -> Callable[[Contents], bool]:
    """Whether a module has any of these opcodes or capabilities."""
    return lambda contents: any(
        OPCODES.get(name) in contents.words or name in contents.capabilities for name in names
    )


def _both(*tests: Callable[[Contents], object]) -> Callable[[Contents], bool]:
    return lambda contents: all(test(contents) for test in tests)


def _is_python(contents: Contents) -> bool:
    return contents.is_python


def _lacks(feature: str) -> Expression:
    return ("==", 0, Value("feature", (feature,), feature))


def _may_truncate(launch: Launch, workgroup: Sequence[int]) -> Expression:
    """Whether the device has a width of float that it need not round to nearest."""
    optional = (
        all_of(("==", 0, _lacks(f"shaderFloat{n}")), _lacks(f"shaderRoundingModeRTEFloat{n}"))
        for n in (16, 64)
    )
    return ("or", _lacks("shaderRoundingModeRTEFloat32"), *optional)


def _may_run_fewer_lanes(launch: Launch, workgroup: Sequence[int]) -> Expression:
    in_whole_subgroups = ("*", ("//", workgroup[0], _SUBGROUP_SIZE), _SUBGROUP_SIZE)
    return ("or", _lacks("computeFullSubgroups"), ("<", in_whole_subgroups, workgroup[0]))


def _may_have_a_table(contents: Contents) -> bool:
    return contents.words.get(OPCODES["ConstantComposite"], 0) > MAX_INLINE_WORDS // 2


def _may_nest_deeply(contents: Contents) -> bool:
    """A block takes two words, and adds at most three levels. Unrolling adds any number."""
    return OPCODES["LoopMerge"] in contents.words or contents.words.get(OPCODES["Label"], 0) > 48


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
    _pass("shared_alignment", EVERY_DRIVER, _has("CooperativeMatrixKHR")),
    _pass(
        "subgroup_size",
        EVERY_DRIVER,
        _both(_is_python, _has("GroupNonUniform")),
        _may_run_fewer_lanes,
        required=True,
    ),
    _pass(
        "narrowing",
        EVERY_DRIVER,
        _both(_is_python, _has("Float16", "Float64", "ConvertSToF", "ConvertUToF")),
        _may_truncate,
        required=True,
    ),
    _pass(
        "double_rounding",
        EVERY_DRIVER,
        _both(_is_python, _has("Float16"), _has("Float64")),
        required=True,
    ),
    _pass(
        "loop_limit",
        MESA,
        when=_may_be_cut,
        reason="this driver may cut a loop short, which is watched for",
        required=True,
    ),
    _pass("nesting", MESA, _may_nest_deeply, required=True),
    _pass("broadcasts", MESA, _has("GroupNonUniformBroadcastFirst"), _on_old_mesa),
    _pass("quotients", MESA, _both(_is_python, _has("SignedZeroInfNanPreserve"), _has("FDiv"))),
    _pass(
        "hidden_zeros",
        MESA,
        _both(
            _is_python, _has("SignedZeroInfNanPreserve"), _has("FAdd", "FSub", "FMul", "ExtInst")
        ),
        _on_old_mesa,
    ),
    _pass("zeros", MESA, _has("FMul", "FDiv")),
    _pass("orders", MESA, _has("Int64"), _on_old_mesa),
    _pass("counters", MESA, _has("LoopMerge")),
    _pass("results", MESA, _has("LoopMerge"), _on_old_mesa),
    # Under a name of its own, because format 1 has `results` only for Mesa.
    _pass("results", SWIFTSHADER, _has("LoopMerge"))._replace(name="loaded_results"),
    _pass("indices", MESA, when=_on_old_mesa),
    _pass("rounding", MESA, _has("Float64")),
    _pass("ternary_logic", MESA, _has("BitwiseOr", "BitwiseXor", "BitwiseAnd", "BitFieldInsert")),
    _pass("round_trips", NVIDIA, _both(_has("Int64"), _has("ConvertSToF", "ConvertUToF"))),
    _pass("differences", NVIDIA, _has("Int64")),
    _pass("narrow_integers", NVIDIA, _has("Int8", "Int16")),
    _pass("contraction", MOLTENVK, _has("FAdd", "FSub", "FMul")),
)
