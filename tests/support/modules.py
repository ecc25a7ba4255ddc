"""Runs passes on one module, and one module on the device."""

from functools import cache
from pathlib import Path

from spvbuild import ir
from spvbuild.builder.pipeline import build_module, run_passes
from spvbuild.builder.registry import Registry
from spvbuild.ir.grammar import FORMS
from spvbuild.loader.pipeline_passes import RUNNER
from spvbuild.plugin import Unit
from spvbuild.runtime.launch.kernel import Kernel
from spvbuild.runtime.launch.program import LoadedBuild


@cache
def registry():
    return Registry(Path.cwd())


def parse(module):
    return ir.read(module) if isinstance(module, bytes) else ir.assemble(module)


def after(module, *passes, **options):
    """The unit after those passes, for a binary or text module. The result is validated."""
    unit = Unit(parse(module), **{"rules": registry().rules, **options})
    run_passes(unit, registry().only(passes))
    ir.write(unit.module)
    return unit


def kernel_from(module, *passes, **options):
    """A kernel from a module, after the passes. `workarounds` adds the pipeline passes."""
    unit = Unit(parse(module), "kernel", rules=registry().rules, **options)
    result = build_module(unit, registry().only([p for p in passes if p != "workarounds"]), None)
    runner = (
        RUNNER
        if "workarounds" in passes
        else RUNNER._replace(passes=[p for p in RUNNER.passes if p.required])
    )
    loaded = LoadedBuild(result.build, result.modules.__getitem__, pipeline_passes=runner)
    return Kernel("kernel", lambda: loaded)


def body(unit):
    return [i for function in unit.module.functions for i in function.instructions()]


def opcodes(unit):
    return [FORMS[instruction.op].name for instruction in body(unit)]


def remarks(unit):
    return "\n".join(remark.text for remark in unit.remarks)


def compute_module(code, declarations="", annotations=""):
    """Text for a kernel with `%buffer` of u32. `%at0` to `%at3` point to its first elements."""
    return f"""
        OpCapability Shader
        %glsl = OpExtInstImport "GLSL.std.450"
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main "main"
        OpExecutionMode %main LocalSize 1 1 1
        OpDecorate %array ArrayStride 4
        OpMemberDecorate %Block 0 Offset 0
        OpDecorate %Block Block
        OpDecorate %buffer DescriptorSet 0
        OpDecorate %buffer Binding 0
        {annotations}
        %void = OpTypeVoid
        %bool = OpTypeBool
        %u32 = OpTypeInt 32 0
        %true = OpConstantTrue %bool
        %false = OpConstantFalse %bool
        {" ".join(f"%c{n} = OpConstant %u32 {n}" for n in range(10))}
        %array = OpTypeRuntimeArray %u32
        %Block = OpTypeStruct %array
        %to_block = OpTypePointer StorageBuffer %Block
        %to_u32 = OpTypePointer StorageBuffer %u32
        %buffer = OpVariable %to_block StorageBuffer
        %procedure = OpTypeFunction %void
        {declarations}
        %main = OpFunction %void None %procedure
        %entry = OpLabel
        {" ".join(f"%at{n} = OpAccessChain %to_u32 %buffer %c0 %c{n}" for n in range(4))}
        {code}
        OpReturn
        OpFunctionEnd
    """
