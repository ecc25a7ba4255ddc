"""Eight threads launch, allocate, transfer and fault, and check every result.

    python -m tests.runtime.soak LAUNCHES [KIND OF WEAK DEVICE]

After each tenth it prints the live Vulkan objects and the resident memory, and at the end it fails
unless both have stopped growing.
"""

import collections
import gc
import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import vulkan

THREADS, ROUNDS = 8, 10
LEEWAY = {"DescriptorSet": 200, "CommandPool": 70, "Fence": 70, "Event": 70, "MB": 30}
"""These keep the most that was ever in use at once, which is a matter of timing."""
SHADERS = {
    "add": (
        "if (i < y.length()) y[i] += n * x[i];",
        "layout(binding = 0) buffer X { uint x[]; }; layout(binding = 1) buffer Y { uint y[]; };"
        "layout(push_constant) uniform P { uint n; };",
    ),
    "poke": (
        "if (i == 0) a[at[0]] = 1;",
        "layout(binding = 0) buffer I { uint at[]; }; layout(binding = 1) buffer A { uint a[]; };",
    ),
    "bump": (
        "ivec2 p = ivec2(i, 0); if (i < imageSize(m).x) imageStore(m, p, imageLoad(m, p) + 1);",
        "layout(binding = 0, r32ui) uniform uimage2D m;",
    ),
}


class Counting:
    """Stands for `vulkan.lib`, and counts what is made and destroyed through it or the wrappers."""

    def __init__(self, lib):
        self._lib, self._lock, self.live = lib, threading.Lock(), collections.Counter()
        for name in dir(vulkan):
            setattr(vulkan, name, self._counted(vulkan, name))

    def __getattr__(self, name):
        setattr(self, name, found := self._counted(self._lib, name))
        return found

    def _counted(self, owner, name):
        call = getattr(owner, name)
        match = re.fullmatch("vk(?:(Create|Allocate)|Destroy|Free)(?:Compute)?(.*?)s?", name)
        if not match or match[2] == "CommandBuffer":  # Each goes with its pool.
            return call

        def counted(*arguments):
            with self._lock:
                self.live[match[2]] += 1 if match[1] else -bool(arguments[1])
            return call(*arguments)

        return counted


class Worker:
    def __init__(self, seed, kernels):
        self.random, self.kernels, self.launches = np.random.default_rng(seed), kernels, 0

    def work(self, until):
        jobs = [self.queue, self.fresh_arrays, self.on_host, self.fault, self.replay, self.image]
        while self.launches < until:
            self.launches += jobs[self.random.integers(len(jobs))]()

    def arrays(self):
        count = int(self.random.choice([1, 50, 64, 700, 5000]))
        return self.random.integers(1 << 32, size=(2, count), dtype=np.uint32)

    def queue(self):
        (x, y), times = self.arrays(), int(self.random.integers(1, 150))
        on_device, add = (spv.to_device(x), spv.to_device(y)), self.kernels["add"][len(x)]
        for n in range(times):
            add(*on_device, n)
        assert (on_device[1].numpy() == y + np.uint32(sum(range(times))) * x).all()
        return times

    def fresh_arrays(self):
        x, y = self.arrays()
        total, start = spv.to_device(y), int(self.random.integers(len(x)))
        for n in range(20):
            self.kernels["add"][len(x)](spv.to_device(x[start:]), total[start:], n)
        y[start:] += 190 * x[start:]
        assert (total.numpy() == y).all()
        return 20

    def on_host(self):
        x, y = self.arrays()
        expected = y + 3 * x[::-1]
        self.kernels["add"][len(x)](x[::-1], y, 3)
        assert (y == expected).all()
        return 1

    def fault(self):
        """It is left queued while its memory goes to other threads."""
        index = int(self.random.integers(4, 1 << 20))
        try:
            self.kernels["poke"][1](spv.to_device(np.array([index], "u4")), spv.zeros(4, "u4"))
            spv.synchronize()
        except spv.OutOfBounds as error:
            assert (error.index, error.length) == (index, 4)
            return 1
        raise AssertionError("a fault was lost")

    def replay(self):
        x, y = self.arrays()
        total, same = spv.to_device(y), spv.to_device(x)
        with spv.record() as steps:
            for n in range(5):
                self.kernels["add"][len(x)](same, total, n)
        steps.run(), steps.run()
        assert (total.numpy() == y + 20 * x).all()
        return 10

    def image(self):
        texels = self.arrays()[:1, :64]
        image = spv.Image(texels)
        self.kernels["bump"][64](image), self.kernels["bump"][64](image)
        assert (image.numpy() == texels + 2).all()
        return 2


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 // 10**6


def soak(launches, kind="as it is"):
    kernels = {
        name: kernel_from(tools.glslc(shader(*source)), "normalize", "bounds")
        for name, source in SHADERS.items()
    }
    workers, history = [Worker(seed, kernels) for seed in range(THREADS)], []
    if int(launches) < 200_000:
        bounded_cache._CAPACITY = 16  # Or a short run would end before the caches are full.
    with weak.in_use(kind), ThreadPoolExecutor(THREADS) as pool:
        for round in range(1, ROUNDS + 1):
            share = int(launches) * round / ROUNDS / THREADS
            list(pool.map(Worker.work, workers, [share] * THREADS))
            gc.collect()
            history.append(driver.live + collections.Counter(MB=resident_megabytes()))
            done, megabytes = sum(worker.launches for worker in workers), history[-1]["MB"]
            print(f"{done} launches: {driver.live.total()} objects, {megabytes} MB", flush=True)
    for kind in history[-1]:
        before, after = np.array([live[kind] for live in history]).reshape(2, -1).max(axis=1)
        assert after <= 1.1 * before + LEEWAY.get(kind, 12), f"{kind}: {before}, then {after}"
    print("flat:", dict(history[-1]))


if __name__ == "__main__":
    driver = vulkan.lib = Counting(vulkan.lib)
    import spvbuild as spv
    from spvbuild.runtime.device import bounded_cache
    from tests.runtime import weak
    from tests.support import tools
    from tests.support.modules import kernel_from
    from tests.support.projects import shader

    soak(*sys.argv[1:])
