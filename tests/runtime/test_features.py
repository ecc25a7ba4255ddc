"""What a module needs without a capability to say so is named before the driver sees it."""

import random
import subprocess

import numpy as np
import pytest

import spvbuild as spv
from spvbuild import ir
from spvbuild.analysis.features import required_features
from tests.runtime import weak
from tests.support import tools
from tests.support.modules import compute_module, kernel_from
from tests.support.projects import shader

EXTENSIONS = "".join(
    f"#extension GL_{name} : require\n"
    for name in (
        "EXT_scalar_block_layout",
        "EXT_shader_atomic_float",
        "EXT_shader_atomic_int64",
        "EXT_shader_explicit_arithmetic_types",
        "EXT_shader_subgroup_extended_types_int64",
        "KHR_shader_subgroup_arithmetic",
    )
)
TYPES = ["float", "float", "vec2", "vec3", "vec4", "double", "dvec3", "mat2", "mat3", "mat2x3"]


def random_block(seed):
    choose = random.Random(seed).choice

    def members(types):
        return " ".join(
            f"{choose(types)} m{n}{choose(['', '', '[2]'])};" for n in range(choose([1, 2, 3]))
        )

    layout = (
        f"{choose(['scalar', 'scalar', 'std430', 'std140'])}, {choose(['row', 'column'])}_major"
    )
    block = f"{choose(['uniform', 'buffer'])} B {{ {members([*TYPES, 'S', 'S'])} }}"
    return shader(
        "", f"{EXTENSIONS} struct S {{ {members(TYPES)} }}; layout(binding = 0, {layout}) {block};"
    )


def test_layouts_need_what_the_validator_says():
    def is_valid(spirv, *flags):
        command = ["spirv-val", "--target-env", "vulkan1.1", *flags, "-"]
        return subprocess.run(command, input=spirv, capture_output=True).returncode == 0

    seen = set()
    for seed, spirv in enumerate(tools.glslc_all([random_block(seed) for seed in range(120)])):
        expected = ()
        if not is_valid(spirv):
            is_enough = is_valid(spirv, "--uniform-buffer-standard-layout")
            expected = ("uniformBufferStandardLayout" if is_enough else "scalarBlockLayout",)
        assert required_features(ir.read(spirv)) == expected, random_block(seed)
        seen.add(expected)
    assert len(seen) == 3


@pytest.mark.parametrize(
    ("type", "code", "feature"),
    [
        ("vec3", "a[1] = a[0];", "scalarBlockLayout"),
        ("float", "atomicAdd(s, 1); a[0] = s;", "shaderSharedFloat32AtomicAdd"),
        ("float", "atomicExchange(a[0], 1);", "shaderBufferFloat32Atomics"),
        ("int64_t", "atomicAdd(s, 1); a[0] = s;", "shaderSharedInt64Atomics"),
        ("int64_t", "a[0] = subgroupAdd(a[1]);", "shaderSubgroupExtendedTypes"),
    ],
)
def test_a_device_without_it_raises(build, type, code, feature):
    declarations = (
        f"{EXTENSIONS} layout(binding = 0, scalar) buffer A {{ {type} a[]; }}; shared {type} s;"
    )
    kernel = build(shader(code, declarations))
    with weak.in_use("no features"), pytest.raises(spv.Error, match=f"it needs .*{feature}"):
        kernel[1](np.zeros(6, np.int64 if "int" in type else np.float32))


def test_an_extension_that_was_not_turned_on_is_named():
    extension = 'OpCapability Shader  OpExtension "SPV_KHR_subgroup_uniform_control_flow"'
    kernel = kernel_from(compute_module("").replace("OpCapability Shader", extension))
    with pytest.raises(spv.Error, match="it needs SPV_KHR_subgroup_uniform_control_flow"):
        kernel[1](np.zeros(4, np.uint32))
