from bench_kernels.python import saxpy

import spvbuild as spv


def prepare(x, y):
    x, y, count = spv.to_device(x), spv.to_device(y), len(x)
    return lambda a: saxpy[count](x, y, a), spv.synchronize, y.numpy
