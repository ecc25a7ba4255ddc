"""Which Vulkan feature each SPIR-V capability and extension needs.

A device is made before any module is known, so every feature here that it has is enabled. No other
is: `robustBufferAccess` would let a stray write land elsewhere in its buffer.
"""

import math
from itertools import product
from typing import Any, NamedTuple

from spvbuild.artifact.function import matrix_feature
from spvbuild.artifact.manifest import Binary
from spvbuild.runtime.vulkan.api import ffi, vk
from spvbuild.runtime.vulkan.physical import EXPORTS_MEMORY, PORTABILITY_SUBSET, PhysicalDevice


class Group(NamedTuple):
    """One structure of features, and the capabilities that each of its fields allows."""

    structure: str
    extension: str | None
    core_since: tuple[int, int] | None
    fields: dict[str, str]


def _float_atomics(operation: str, capability: str, *widths: int) -> dict[str, str]:
    return {
        f"shader{memory}Float{width}{operation}": capability.format(width)
        for memory in ("Buffer", "Shared")
        for width in widths
    }


PUSH_DESCRIPTORS = "VK_KHR_push_descriptor"
_BASIC = {
    "shaderFloat64": "Float64",
    "shaderInt64": "Int64",
    "shaderInt16": "Int16",
    "shaderStorageBufferArrayDynamicIndexing": "StorageBufferArrayDynamicIndexing",
    "shaderUniformBufferArrayDynamicIndexing": "UniformBufferArrayDynamicIndexing",
    "shaderStorageImageArrayDynamicIndexing": "StorageImageArrayDynamicIndexing",
    "shaderSampledImageArrayDynamicIndexing": "SampledImageArrayDynamicIndexing",
    "shaderStorageImageReadWithoutFormat": "StorageImageReadWithoutFormat",
    "shaderStorageImageWriteWithoutFormat": "StorageImageWriteWithoutFormat",
    "shaderImageGatherExtended": "ImageGatherExtended",
    "imageCubeArray": "ImageCubeArray SampledCubeArray",
}
_TEXEL_BUFFERS = ["UniformTexelBuffer", "StorageTexelBuffer"]
_IN_ARRAYS = ["UniformBuffer", "StorageBuffer", "SampledImage", "StorageImage", *_TEXEL_BUFFERS]
_INDEXING = [f"{kind}ArrayNonUniformIndexing" for kind in _IN_ARRAYS]
_INDEXING += [f"{kind}ArrayDynamicIndexing" for kind in _TEXEL_BUFFERS]
# fmt: off
_GROUPS = [
    Group("16BitStorageFeatures", None, (1, 1), {
        "storageBuffer16BitAccess": "StorageBuffer16BitAccess",
        "uniformAndStorageBuffer16BitAccess": "UniformAndStorageBuffer16BitAccess",
        "storagePushConstant16": "StoragePushConstant16",
    }),
    Group("VariablePointersFeatures", None, (1, 1), {
        "variablePointersStorageBuffer": "VariablePointersStorageBuffer",
        "variablePointers": "VariablePointers",
    }),
    Group("8BitStorageFeatures", "VK_KHR_8bit_storage", (1, 2), {
        "storageBuffer8BitAccess": "StorageBuffer8BitAccess",
        "uniformAndStorageBuffer8BitAccess": "UniformAndStorageBuffer8BitAccess",
        "storagePushConstant8": "StoragePushConstant8",
    }),
    Group("ShaderFloat16Int8Features", "VK_KHR_shader_float16_int8", (1, 2), {
        "shaderFloat16": "Float16",
        "shaderInt8": "Int8",
    }),
    Group("ShaderAtomicInt64Features", "VK_KHR_shader_atomic_int64", (1, 2), {
        "shaderBufferInt64Atomics": "Int64Atomics",
        "shaderSharedInt64Atomics": "Int64Atomics",
    }),
    Group("VulkanMemoryModelFeatures", "VK_KHR_vulkan_memory_model", (1, 2), {
        "vulkanMemoryModel": "VulkanMemoryModel",
        "vulkanMemoryModelDeviceScope": "VulkanMemoryModelDeviceScope",
    }),
    Group("ShaderSubgroupExtendedTypesFeatures", "VK_KHR_shader_subgroup_extended_types", (1, 2), {
        "shaderSubgroupExtendedTypes": "",
    }),
    Group("ScalarBlockLayoutFeatures", "VK_EXT_scalar_block_layout", (1, 2), {
        "scalarBlockLayout": "",
    }),
    Group("UniformBufferStandardLayoutFeatures", "VK_KHR_uniform_buffer_standard_layout", (1, 2), {
        "uniformBufferStandardLayout": "",
    }),
    Group("DescriptorIndexingFeatures", "VK_EXT_descriptor_indexing", (1, 2), {
        f"shader{name}": f"{name} ShaderNonUniform" for name in _INDEXING
    }),
    Group("SubgroupSizeControlFeatures", "VK_EXT_subgroup_size_control", (1, 3), {
        "subgroupSizeControl": "",
        "computeFullSubgroups": "",
    }),
    Group("Maintenance4Features", "VK_KHR_maintenance4", (1, 3), {"maintenance4": ""}),
    Group("ZeroInitializeWorkgroupMemoryFeatures", "VK_KHR_zero_initialize_workgroup_memory", (1, 3), {  # noqa: E501
        "shaderZeroInitializeWorkgroupMemory": "",
    }),
    Group("ShaderIntegerDotProductFeatures", "VK_KHR_shader_integer_dot_product", (1, 3), {
        "shaderIntegerDotProduct":
            "DotProduct DotProductInputAll DotProductInput4x8Bit DotProductInput4x8BitPacked",
    }),
    Group("ShaderAtomicFloatFeaturesEXT", "VK_EXT_shader_atomic_float", None, {
        **_float_atomics("Atomics", "", 32, 64),
        **_float_atomics("AtomicAdd", "AtomicFloat{}AddEXT", 32, 64),
        "shaderImageFloat32Atomics": "",
        "shaderImageFloat32AtomicAdd": "",
    }),
    Group("ShaderAtomicFloat2FeaturesEXT", "VK_EXT_shader_atomic_float2", None, {
        **_float_atomics("Atomics", "", 16),
        **_float_atomics("AtomicAdd", "AtomicFloat{}AddEXT", 16),
        **_float_atomics("AtomicMinMax", "AtomicFloat{}MinMaxEXT", 16, 32, 64),
    }),
    Group("ShaderClockFeaturesKHR", "VK_KHR_shader_clock", None, {
        "shaderSubgroupClock": "ShaderClockKHR",
        "shaderDeviceClock": "",
    }),
    Group("CooperativeMatrixFeaturesKHR", "VK_KHR_cooperative_matrix", None, {
        "cooperativeMatrix": "CooperativeMatrixKHR",
    }),
]
# fmt: on

_ALWAYS = ["Matrix", "Shader", "DeviceGroup", "ImageQuery", "DerivativeControl"]
_ALWAYS += ["Sampled1D", "Image1D", "SampledBuffer", "ImageBuffer", "StorageImageExtendedFormats"]
_SUBGROUP_BITS = ["", "Vote", "Arithmetic", "Ballot", "Shuffle", "ShuffleRelative", "Clustered"]
_SUBGROUP_BITS += ["Quad"]
_FLOAT_CONTROLS = ["SignedZeroInfNanPreserve", "DenormPreserve", "DenormFlushToZero"]
_FLOAT_CONTROLS += ["RoundingModeRTE", "RoundingModeRTZ"]
_ROUNDING_INDEPENDENCE = [
    f"roundingModeIndependence{name}" for name in ("32BitOnly", "All", "None")
]

_BY_EXTENSION_ALONE: dict[str, tuple[str, tuple[int, int] | None]] = {
    "SPV_KHR_float_controls": ("VK_KHR_shader_float_controls", (1, 2)),
    "SPV_KHR_non_semantic_info": ("VK_KHR_shader_non_semantic_info", (1, 3)),
    "SPV_KHR_shader_ballot": ("VK_EXT_shader_subgroup_ballot", None),
    "SPV_KHR_subgroup_vote": ("VK_EXT_shader_subgroup_vote", None),
    "SPV_GOOGLE_decorate_string": ("VK_GOOGLE_decorate_string", None),
    "SPV_GOOGLE_hlsl_functionality1": ("VK_GOOGLE_hlsl_functionality1", None),
    "SPV_GOOGLE_user_type": ("VK_GOOGLE_user_type", None),
    "SPV_AMD_gcn_shader": ("VK_AMD_gcn_shader", None),
    "SPV_AMD_shader_trinary_minmax": ("VK_AMD_shader_trinary_minmax", None),
}
_COVERED_BY_CAPABILITIES = (
    *("_storage_buffer_storage_class", "_variable_pointers", "bit_storage", "_device_group"),
    *("_vulkan_memory_model", "_descriptor_indexing", "_integer_dot_product", "_shader_clock"),
    *("_atomic_float_add", "_atomic_float16_add", "_atomic_float_min_max", "_cooperative_matrix"),
)
"""The endings of the names of the other extensions that a module may have."""
_CHECKED_BY_EXTENSION = ["SubgroupBallotKHR", "SubgroupVoteKHR"]
_COMPONENTS = dict(enumerate(["f2", "f4", "f8", *(k + size for k in "iu" for size in "1248")]))
_NEWEST_SPIRV = {(1, 1): (1, 3), (1, 2): (1, 5), (1, 3): (1, 6)}


class Features:
    """The features to enable on a device, and the capabilities that a module may then use."""

    def __init__(self, physical: PhysicalDevice) -> None:
        self._physical = physical
        groups = [g for g in _GROUPS if physical.has(g.extension, g.core_since)]
        self._structures = [getattr(vk, f"VkPhysicalDevice{g.structure}")() for g in groups]
        self.chain = last = vk.VkPhysicalDeviceFeatures2()
        for structure in self._structures:
            last.pNext, last = ffi.addressof(structure), structure
        physical.fill_features(self.chain)

        self.names: set[str] = set()
        """The features, float controls and cooperative matrices that the device has."""
        self.capabilities = {*_ALWAYS, *_CHECKED_BY_EXTENSION, *self._from_properties()}
        self._keep_only(self.chain.features, _BASIC)
        for structure, group in zip(self._structures, groups, strict=True):
            # Without that scope, the memory model would outlaw every ordinary shader's atomics.
            is_harmless = getattr(structure, "vulkanMemoryModelDeviceScope", True)
            self._keep_only(structure, group.fields if is_harmless else {})
        self.matrix_shapes: dict[tuple[str, str, str], tuple[int, int, int]] = {}
        """M, N and K of the largest cooperative product, by the dtypes of a, b and the sum."""
        if "cooperativeMatrix" in self.names:
            self._add_matrices()
        wanted = [(g.extension, g.core_since) for g in groups] + [*_BY_EXTENSION_ALONE.values()]
        # MoltenVK is reported to give arrays a length of 0 with push descriptors.
        wanted.append((PORTABILITY_SUBSET if physical.is_subset else PUSH_DESCRIPTORS, None))
        if not physical.cuda_obstacle:
            wanted.append((EXPORTS_MEMORY, None))
        self.extensions = [
            name
            for name, core in wanted
            if physical.has(name, None) and not physical.has(None, core)
        ]

    def missing_for(self, binary: Binary) -> list[str]:
        """Return the Vulkan names of what a module needs and the device does not have."""
        missing = []
        if binary.version > _NEWEST_SPIRV[self._physical.version]:
            missing.append("SPIR-V {}.{}".format(*binary.version))
        fields = [*_BASIC.items(), *(field for g in _GROUPS for field in g.fields.items())]
        for capability in binary.capabilities:
            if capability not in self.capabilities:
                names = (name for name, allows in fields if capability in allows.split())
                missing.append(next(names, f"the capability {capability}"))
        for extension in binary.extensions:
            needed = _BY_EXTENSION_ALONE.get(extension)
            if needed and not self._physical.has(*needed):
                missing.append(needed[0])
            elif not needed and not extension.endswith(_COVERED_BY_CAPABILITIES):
                missing.append(extension)
        return missing

    def _keep_only(self, structure: Any, wanted: dict[str, str]) -> None:
        for name, _ in ffi.typeof(structure).fields:
            if name in wanted and getattr(structure, name):
                self.names.add(name)
                self.capabilities.update(wanted[name].split())
            elif name not in ("sType", "pNext"):
                setattr(structure, name, 0)

    def _from_properties(self) -> list[str]:
        subgroups = self._physical.properties("VkPhysicalDeviceSubgroupProperties")
        found = [
            f"GroupNonUniform{name}"
            for bit, name in enumerate(_SUBGROUP_BITS)
            if subgroups.supportedOperations >> bit & 1
        ]
        if self._physical.has(*_BY_EXTENSION_ALONE["SPV_KHR_float_controls"]):
            floats = self._physical.properties("VkPhysicalDeviceFloatControlsProperties")
            self.names.add(_ROUNDING_INDEPENDENCE[floats.roundingModeIndependence])
            for name, width in product(_FLOAT_CONTROLS, (16, 32, 64)):
                if getattr(floats, field := f"shader{name}Float{width}"):
                    self.names.add(field)
                    found.append(name)
        return found

    def _add_matrices(self) -> None:
        from spvbuild.runtime.vulkan.matrices import product_name

        for found in self._physical.matrix_products():
            shape = m, n, k = found.MSize, found.NSize, found.KSize
            types = (found.AType, found.BType, found.CType, found.ResultType)
            a, b, c, result = dtypes = tuple(_COMPONENTS.get(type, "") for type in types)
            if all(dtypes) and found.scope == vk.VK_SCOPE_SUBGROUP_KHR:
                self.names |= {matrix_feature("a", m, k, a), matrix_feature("b", k, n, b)}
                self.names |= {matrix_feature("accumulator", m, n, each) for each in (c, result)}
                self.names.add(product_name(shape, dtypes, bool(found.saturatingAccumulation)))
                if result == c and not found.saturatingAccumulation:
                    rival = self.matrix_shapes.get((a, b, c), shape)
                    self.matrix_shapes[a, b, c] = max(rival, shape, key=math.prod)
