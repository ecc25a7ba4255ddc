"""Cooperative matrices. They need a new spirv-val, so tests/lang/test_matrices.py runs these."""

import numpy as np
import pytest

import spvbuild as spv
from tests.support.modules import compute_module, kernel_from

MATRICES = """%c16 = OpConstant %u32 16  %c128 = OpConstant %u32 128  %c256 = OpConstant %u32 256
    %i8 = OpTypeInt 8 1  %i32 = OpTypeInt 32 1  %seven = OpConstant %i32 7
    %A = OpTypeCooperativeMatrixKHR %i8 %c3 %c8 %c16 %c0
    %B = OpTypeCooperativeMatrixKHR %i8 %c3 %c16 %c8 %c1
    %C = OpTypeCooperativeMatrixKHR %i32 %c3 %c8 %c8 %c2"""
PRODUCT = """%to_b = OpAccessChain %to_u32 %buffer %c0 %c128  %to_c = OpAccessChain %to_u32 %buffer %c0 %c256
    %a = OpCooperativeMatrixLoadKHR %A %at0 %c0 %c5  %b = OpCooperativeMatrixLoadKHR %B %to_b %c1 %c4
    %start = OpCompositeConstruct %C %seven  %c = OpCooperativeMatrixMulAddKHR %C %a %b %start
        MatrixASignedComponentsKHR|MatrixBSignedComponentsKHR
    %scaled = OpMatrixTimesScalar %C %c %seven  OpCooperativeMatrixStoreKHR %to_c %scaled %c0 %c8"""


HEADER = """OpCapability Int8  OpCapability CooperativeMatrixKHR  OpCapability VulkanMemoryModel
    OpExtension "SPV_KHR_cooperative_matrix"  OpExtension "SPV_KHR_vulkan_memory_model"
"""


def test_a_product_of_bytes_in_an_array_of_words(simulator):
    text = compute_module(PRODUCT, MATRICES).replace("LocalSize 1", "LocalSize 64")
    product = kernel_from(HEADER + text.replace("Logical GLSL450", "Logical Vulkan"))
    words = np.random.default_rng(0).integers(0, 1 << 32, 320, "u4")
    a, b = words[:40].view("i1").reshape(8, 20)[:, :16], words[128:160].view("i1").reshape(8, 16).T
    for simulator.subgroup_size, simulator.sanitize in [(64, True), (32, False), (8, False)]:
        words[256:] = 0
        product[64](words)
        np.testing.assert_array_equal(words[256:].view("i4"), 7 * (a.astype(int) @ b + 7).ravel())
    with pytest.raises(spv.OutOfBounds, match="319 elements"):
        product[64](words[:-1])


TILE = """%c16 = OpConstant %u32 16  %c64 = OpConstant %u32 64  %c256 = OpConstant %u32 256
    %sync = OpConstant %u32 264  %M = OpTypeCooperativeMatrixKHR %u32 %c3 %c8 %c8 %c2
    %Tile = OpTypeArray %u32 %c256  %to_tile = OpTypePointer Workgroup %Tile
    %Other = OpTypeArray %u32 %c{words}  %to_other = OpTypePointer Workgroup %Other
    %to_shared = OpTypePointer Workgroup %u32
    %tile = OpVariable %to_tile Workgroup  %other = OpVariable %to_other Workgroup"""
THROUGH_A_TILE = """%from = OpAccessChain %to_u32 %buffer %c0 %c{start}
    %in_tile = OpAccessChain %to_shared %tile %c0  %to = OpAccessChain %to_u32 %buffer %c0 %c256
    %read = OpCooperativeMatrixLoadKHR %M %from %c0 %c8
    OpCooperativeMatrixStoreKHR %in_tile %read %c0 %c{stride}  OpControlBarrier %c2 %c2 %sync
    %again = OpCooperativeMatrixLoadKHR %M %in_tile %c0 %c{stride}
    OpCooperativeMatrixStoreKHR %to %again %c0 %c8"""


def copy_step(words=4, start=0, stride=8):
    """Copies 64 words through a shared tile, beside another shared variable of so many words."""
    code = THROUGH_A_TILE.format(start=start, stride=stride)
    text = compute_module(code, TILE.format(words=words)).replace("LocalSize 1", "LocalSize 32")
    text = HEADER + text.replace("Logical GLSL450", "Logical Vulkan")
    return kernel_from(text)[32]


@pytest.mark.parametrize(
    ("options", "view", "is_aligned"),
    [
        ({}, 0, True),
        ({"words": 8, "start": 4, "stride": 16}, 4, True),
        ({"words": 1}, 0, False),
        ({"words": 6}, 0, False),
        ({"start": 1}, 0, False),
        ({"stride": 9}, 0, False),
    ],
)
def test_a_misaligned_matrix_is_wrong_on_the_worst_device(simulator, options, view, is_aligned):
    launch, simulator.sanitize = copy_step(**options), False
    for simulator.pessimistic in (False, True):
        words = spv.to_device(np.arange(330, dtype="u4"))[view:]
        launch(words)
        is_right = words.numpy()[256:320] == np.arange(64) + view + options.get("start", 0)
        assert is_right.all() if is_aligned or not simulator.pessimistic else not is_right.any()


def test_the_sanitizer_then_names_the_misaligned_access(simulator):
    simulator.pessimistic = True
    with pytest.raises(spv.Error, match="undefined result of CooperativeMatrixLoadKHR"):
        copy_step(words=1)(np.zeros(320, "u4"))
