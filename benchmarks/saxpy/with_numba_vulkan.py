import numba_vulkan as nv
import numpy as np


@nv.jit
def saxpy(a, x, y):
    i = nv.global_id(0)
    if i < y.shape[0]:
        y[i] += a * x[i]


def prepare(x, y):
    groups = len(x) // 256
    x, y = nv.to_device(x), nv.to_device(y)
    return lambda a: saxpy[groups, 256](np.float32(a), x, y), nv.synchronize, y.copy_to_host
