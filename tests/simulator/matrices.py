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
