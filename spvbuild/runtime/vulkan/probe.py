"""Finds the float operations that are more accurate on a device than Vulkan promises."""

from __future__ import annotations

import pkgutil
from functools import lru_cache

import numpy as np

from spvbuild.artifact.launch import Launch
from spvbuild.artifact.manifest import Binary, Entry, Resource
from spvbuild.cache import Cache
from spvbuild.digests import cache_key
from spvbuild.runtime.device.interface import Allocation, Device, Shader, Span

MODULE = pkgutil.get_data(__name__, "probe.spv") or b""
"""The module made from probe.spvasm, as the runtime has no compiler."""
_CASES = 16
_ROUNDED = {"f32 division", "f32 sqrt", "f64 division", "f64 sqrt"}
_ACCURATE = {
    "llvmpipe": _ROUNDED,
    "SwiftShader": _ROUNDED,
    "NVIDIA": {"f32 fma", "f64 fma", "f64 division", "f64 sqrt"},
}
"""By the start of `Device.driver`. Each was measured, NVIDIA's on an H100. Others are probed."""


def is_accurate(device: Device, operation: str) -> bool:
    """Answer `Device.is_accurate` for a Vulkan device."""
    for name, known in _ACCURATE.items():
        if device.driver.startswith(name):
            return operation in known
    return operation == "f32 fma" and fuses_fma(device)


@lru_cache(maxsize=16)
def fuses_fma(device: Device) -> bool:
    """Return whether `fma` is fused for `f32`. The user's cache keeps the answer."""
    key = cache_key("fma", device.name, device.driver, MODULE)
    if (answer := Cache().read(key)) is None:
        Cache().write(key, answer := bytes([_recovers_rounding_errors(device)]))
    return answer == b"\1"


def _recovers_rounding_errors(device: Device) -> bool:
    x, y = np.linspace((1.1, 0.3), (97.3, -5.9), _CASES, dtype=np.float32).T
    cases = np.stack([x, y, x * y, np.zeros_like(x)], axis=1)
    expected = x * y - x.astype(np.float64) * y
    entry = Entry(
        "main", "compute", (_CASES, 1, 1), (Resource((), 0, 0, "storage", ()),), (), (), (), None
    )
    binary = Binary(0, (1, 0), ("Shader",), ())
    shader = Shader("a probe of fma", MODULE, binary, entry, 0, {}, Launch(), lambda _: None)
    held = Allocation(device, device.allocate(cases.nbytes))
    device.write(held.memory, 0, cases)
    spans = [Span(held.memory, 0, cases.nbytes)]
    device.run(device.compile(shader).step(spans, b"", (1, 1, 1)))
    device.read(held.memory, 0, cases)
    return np.array_equal(cases[:, 3], expected)
