"""Quadrants is a fork of Taichi, with the same interface."""

from benchmarks.six import like_taichi as six


def preparer(ti):
    prepare_n_body = six.preparer(ti)
    matrix, cube = ti.types.ndarray(ti.f32, 2), ti.types.ndarray(ti.f32, 3)

    def product(turn_a, turn_b):
        @ti.kernel
        def product(a: matrix, b: matrix, c: matrix):
            for y, x in c:
                total = 0.0
                for k in range(a.shape[0 if turn_a else 1]):
                    left = a[k, y] if ti.static(turn_a) else a[y, k]
                    total += left * (b[x, k] if ti.static(turn_b) else b[k, x])
                c[y, x] = total

        return product

    @ti.kernel
    def convolution(image: matrix, weights: matrix, out: matrix):
        for y, x in out:
            size, total = weights.shape[0], 0.0
            for j in range(size):
                for i in range(size):
                    row, column = y + j - size // 2, x + i - size // 2
                    if 0 <= row < image.shape[0] and 0 <= column < image.shape[1]:
                        total += image[row, column] * weights[j, i]
            out[y, x] = total

    @ti.kernel
    def distances(a: matrix, b: matrix, out: matrix):
        for y, x in out:
            total = 0.0
            for k in range(a.shape[1]):
                apart = a[y, k] - b[x, k]
                total += apart * apart
            out[y, x] = ti.sqrt(total)

    @ti.kernel
    def attention(queries: cube, keys: cube, out: cube):
        for head, y, x in out:
            total = 0.0
            for k in range(queries.shape[2]):
                total += queries[head, y, k] * keys[head, x, k]
            out[head, y, x] = total / ti.sqrt(queries.shape[2])

    found = {f"product_{a}{b}": product(a == "t", b == "t") for a in "nt" for b in "nt"}
    found |= {k.__name__: k for k in (convolution, distances, attention)}

    def prepare(name, grid, arguments):
        if name == "n_body":
            return prepare_n_body(name, grid, arguments)
        given = [ti.ndarray(ti.f32, host.shape) for host in arguments]
        for array, host in zip(given, arguments, strict=True):
            array.from_numpy(host)
        return lambda: (found[name](*given), ti.sync()), given[-1].to_numpy

    return prepare
