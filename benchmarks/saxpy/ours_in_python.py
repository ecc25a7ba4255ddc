from bench_kernels.python import gather, saxpy
from ours import prepare_kernels


def prepare(x, y):
    return prepare_kernels(saxpy, x, y, gather, takes_views=True)
