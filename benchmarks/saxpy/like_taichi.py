"""Quadrants is a fork of Taichi, with the same interface."""


def preparer(ti):
    ti.init(arch=ti.vulkan, enable_fallback=False, offline_cache=True)
    vector = ti.types.ndarray(ti.f32, 1)

    @ti.kernel
    def saxpy(a: ti.f32, x: vector, y: vector):
        for i in range(y.shape[0]):
            y[i] = y[i] + a * x[i]  # `+=` would be an atomic add.

    def prepare(host_x, host_y):
        x, y = ti.ndarray(ti.f32, host_x.shape), ti.ndarray(ti.f32, host_y.shape)
        x.from_numpy(host_x)
        y.from_numpy(host_y)

        def cases():
            return {
                "new array": (lambda _: ti.ndarray(ti.f32, x.shape), lambda y, a: saxpy(a, x, y)),
                "new shape": (
                    lambda n: (ti.ndarray(ti.f32, n), ti.ndarray(ti.f32, n)),
                    lambda each, a: saxpy(a, *each),
                ),
            }

        return lambda a: saxpy(a, x, y), ti.sync, y.to_numpy, cases

    return prepare
