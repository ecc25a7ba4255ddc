"""Transfers between the host and the device.

A call on 64 MB host arrays is held against its kernel plus one memcpy for each direction needed.
Uploads and repeated downloads of 256 MiB are held against one memcpy, and against the peers.
"""

import importlib.util

import numpy as np

import spvbuild as spv
from benchmarks.common import FOLDER, print_table, side_by_side
from benchmarks.processes import in_own_process
from spvbuild.runtime.vulkan.device import VulkanDevice

COUNT = 16_000_000
TRANSFERS = {
    "A memcpy, to pages in use and to a new array": "memcpy",
    "spvbuild, as the device is": "ours",
    "spvbuild, staging forced": "staged",
    "Taichi": "taichi",
    "Quadrants": "quadrants",
    "wgpu": "wgpu",
    "CuPy": "cupy",
}


def measure(label):
    saxpy = spv.load("bench_kernels", "saxpy")[COUNT]
    x, y, spare_x, spare_y = (np.ones(COUNT, np.float32) for _ in range(4))
    on_device = spv.to_device(x), spv.to_device(y)

    def kernel():
        return spv.device_time(saxpy, *on_device, 0.5)

    def copies():
        spare_x[:], spare_y[:] = x, y
        y[:] = spare_y

    times = side_by_side({"call": lambda: saxpy(x, y, 0.5), "kernel": kernel, "copies": copies}, 11)
    assert y[-1] == on_device[1][-1]
    ratio = times["call"] / (times["kernel"] + times["copies"])
    return [label, *(f"{seconds * 1e3:.1f} ms" for seconds in times.values()), f"{ratio:.2f}"]


def transfer_rows():
    for name, module in TRANSFERS.items():
        if module in ("memcpy", "ours", "staged") or importlib.util.find_spec(module):
            found = in_own_process(FOLDER / "saxpy" / "transfers.py", module)
            yield [name, *(f"{found[way] / 1e9:.1f} GB/s" for way in ("upload", "download"))]


def main():
    device = spv.empty(0).device
    rows = [measure("as the device is")]
    spv.use_device(VulkanDevice(device.physical, may_map_arrays=False))
    rows.append(measure("staging forced"))
    spv.use_device(device)
    print_table(["Memory", "Call", "Kernel", "Three memcpys", "Ratio"], rows)
    print_table(["256 MiB", "Upload", "Download, repeated"], transfer_rows())
