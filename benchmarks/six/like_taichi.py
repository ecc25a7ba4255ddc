"""Quadrants is a fork of Taichi, with the same interface. Both fuse floats unless told not to."""

GROUP, RUN = 128, 16


def preparer(ti):
    ti.init(arch=ti.vulkan, enable_fallback=False, offline_cache=False)
    vector, matrix = ti.types.ndarray(ti.f32, 1), ti.types.ndarray(ti.f32, 2)
    integers = ti.types.ndarray(ti.i32, 1)

    @ti.kernel
    def saxpy(a: ti.f32, x: vector, y: vector):
        for i in range(y.shape[0]):
            y[i] = y[i] + a * x[i]  # `+=` would be an atomic add.

    @ti.kernel
    def stencil(a: matrix, out: matrix):
        for y, x in out:
            if 0 < y < a.shape[0] - 1 and 0 < x < a.shape[1] - 1:
                around = a[y - 1, x] + a[y + 1, x] + a[y, x - 1] + a[y, x + 1]
                out[y, x] = a[y, x] * 0.5 + around * 0.125

    @ti.kernel
    def product(a: matrix, b: matrix, c: matrix):
        for y, x in c:
            total = 0.0
            for k in range(a.shape[1]):
                total += a[y, k] * b[k, x]
            c[y, x] = total

    @ti.kernel
    def histogram(values: integers, bins: integers):
        for i in values:
            bins[values[i]] += 1

    @ti.kernel
    def reduction(x: vector, sums: vector):
        ti.loop_config(block_dim=GROUP)
        for i in range(sums.shape[0] * GROUP):
            tile = ti.simt.block.SharedArray((GROUP,), ti.f32)
            me, group = i % GROUP, i // GROUP
            total = 0.0
            for k in range(RUN):
                total += x[(group * RUN + k) * GROUP + me]
            tile[me] = total
            step = GROUP // 2
            while step > 0:
                ti.simt.block.sync()
                if me < step:
                    tile[me] = tile[me] + tile[me + step]
                step //= 2
            if me == 0:
                sums[group] = tile[0]

    @ti.kernel
    def n_body(bodies: matrix, pull: matrix):
        for i in range(bodies.shape[0]):
            x, y, z = bodies[i, 0], bodies[i, 1], bodies[i, 2]
            ax, ay, az = 0.0, 0.0, 0.0
            for j in range(bodies.shape[0]):
                dx, dy, dz = bodies[j, 0] - x, bodies[j, 1] - y, bodies[j, 2] - z
                inverse = 1 / ti.sqrt(dx * dx + dy * dy + dz * dz + 0.01)
                scale = bodies[j, 3] * inverse * inverse * inverse
                ax, ay, az = ax + dx * scale, ay + dy * scale, az + dz * scale
            pull[i, 0], pull[i, 1], pull[i, 2] = ax, ay, az

    kernels = {k.__name__: k for k in (saxpy, stencil, product, histogram, reduction, n_body)}

    def to_device(host):
        array = ti.ndarray(ti.f32 if host.dtype.kind == "f" else ti.i32, host.shape)
        array.from_numpy(host)
        return array

    def prepare(name, grid, arguments):
        given = [a if isinstance(a, float) else to_device(a) for a in arguments]
        return lambda: (kernels[name](*given), ti.sync()), given[-1].to_numpy

    return prepare
