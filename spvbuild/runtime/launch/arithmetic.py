"""Which of a device's own float operations are known to be more accurate than Vulkan promises.

An operation is named by its type and its name, as in `f32 division`. Division and `sqrt` must be
correctly rounded for all normal numbers, `fma` must be fused, and any other function must be within
4 ULP. For the rest, Python kernels use code that is right on any device.
"""

from typing import Any

_ROUNDED = frozenset({"f32 division", "f32 sqrt", "f64 division", "f64 sqrt"})
_FUSED = frozenset({"f32 fma", "f64 fma"})
_BY_DRIVER = {
    "llvmpipe": _ROUNDED,
    "SwiftShader": _ROUNDED,
    "NVIDIA": _FUSED | {"f64 division", "f64 sqrt"},
}
"""By the start of `Device.driver`. Each was measured, NVIDIA's on an H100. Others are probed."""


def is_accurate(device: Any, operation: str) -> bool:
    if device.kind == "simulator":
        return operation in device.exact if device.pessimistic else operation != "f64 fma"
    for name, known in _BY_DRIVER.items():
        if device.driver.startswith(name):
            return operation in known
    if operation != "f32 fma":
        return False
    from spvbuild.runtime.vulkan.probe import fuses_fma  # The drivers above never need it.

    return fuses_fma(device)
