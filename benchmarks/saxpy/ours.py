import spvbuild as spv


def prepare(x, y):
    saxpy, count = spv.load("bench_kernels", "saxpy"), len(x)
    x, y = spv.to_device(x), spv.to_device(y)
    return lambda a: saxpy[count](x, y, a), spv.synchronize, y.numpy
