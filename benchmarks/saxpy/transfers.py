"""Times one contestant's transfers of 256 MiB, in a process of its own: `transfers.py NAME`.

Each contestant gives `upload()`, which ends with a wait, and `download()`.
"""

import importlib
import json
import sys
import time

import numpy as np

VALUES = np.arange(64 << 20, dtype=np.int32)


def memcpy():
    held = np.empty_like(VALUES)
    return lambda: np.copyto(held, VALUES), held.copy


def ours(is_staged=False):
    import spvbuild as spv
    from spvbuild.runtime.vulkan.device import VulkanDevice

    device = spv.current_device()
    if is_staged:
        device = spv.use_device(VulkanDevice(device.physical, may_map_arrays=False))
    held = spv.to_device(VALUES)
    return lambda: (spv.to_device(VALUES), device.wait()), held.numpy


def like_taichi(name):
    ti = importlib.import_module(name)
    ti.init(arch=ti.vulkan, enable_fallback=False)
    held = ti.ndarray(ti.i32, VALUES.shape)
    return lambda: (held.from_numpy(VALUES), ti.sync()), held.to_numpy


def with_wgpu():
    import wgpu

    device = wgpu.gpu.request_adapter_sync().request_device_sync()
    held, queue = device.create_buffer(size=VALUES.nbytes, usage="COPY_SRC|COPY_DST"), device.queue
    return (
        lambda: (queue.write_buffer(held, 0, VALUES), queue.submit([]), device._poll_wait()),
        lambda: np.frombuffer(queue.read_buffer(held), np.int32),
    )


def with_cupy():
    import cupy

    held = cupy.asarray(VALUES)
    return lambda: (cupy.asarray(VALUES), cupy.cuda.runtime.deviceSynchronize()), held.get


def bytes_a_second(transfer):
    times = []
    for _ in range(5):
        start = time.perf_counter()
        transfer()
        times.append(time.perf_counter() - start)
    return VALUES.nbytes / sorted(times)[len(times) // 2]


CONTESTANTS = {
    "memcpy": memcpy,
    "ours": ours,
    "staged": lambda: ours(is_staged=True),
    "taichi": lambda: like_taichi("taichi"),
    "quadrants": lambda: like_taichi("quadrants"),
    "wgpu": with_wgpu,
    "cupy": with_cupy,
}
upload, download = CONTESTANTS[sys.argv[1]]()
figures = {"upload": bytes_a_second(upload), "download": bytes_a_second(download)}
assert np.array_equal(download()[::4099], VALUES[::4099])
print(json.dumps(figures), flush=True)
