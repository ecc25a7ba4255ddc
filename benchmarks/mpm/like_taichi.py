"""The example's method for Taichi and Quadrants, with their fields, unrolling and `svd`."""

DT, GRAVITY, MU, LAMBDA, WALL = 2e-4, 9.8, 60.0, 60.0, 3


def preparer(ti):
    ti.init(arch=ti.vulkan, enable_fallback=False, offline_cache=False)

    def prepare(n, *start):
        count, d = start[0].shape
        x, v = (ti.Vector.field(d, ti.f32, count) for _ in range(2))
        C, F = (ti.Matrix.field(d, d, ti.f32, count) for _ in range(2))
        momenta, masses = ti.Vector.field(d, ti.f32, (n,) * d), ti.field(ti.f32, (n,) * d)
        for field, values in zip((x, v, C, F), start, strict=True):
            field.from_numpy(values)

        @ti.kernel
        def step():
            for node in ti.grouped(masses):
                momenta[node], masses[node] = ti.Vector.zero(ti.f32, d), 0.0
            for p in x:
                one = ti.Matrix.identity(ti.f32, d)
                strain = (one + DT * C[p]) @ F[p]
                F[p] = strain
                U, _, V = ti.svd(strain)
                J = strain.determinant()
                stress = 2 * MU * (strain - U @ V.transpose()) @ strain.transpose()
                affine = C[p] / n - 4 * DT * n * (stress + LAMBDA * J * (J - 1) * one)
                corner, velocity = ti.cast(x[p] * n - 0.5, ti.i32), v[p]
                f = x[p] * n - corner
                splines = [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]
                for offset in ti.static(ti.grouped(ti.ndrange(*[3] * d))):
                    weight = 1.0
                    for axis in ti.static(range(d)):
                        weight *= splines[offset[axis]][axis]
                    momenta[corner + offset] += weight * (velocity + affine @ (offset - f))
                    masses[corner + offset] += weight
            for node in ti.grouped(masses):
                u = momenta[node] / ti.max(masses[node], 1e-20)
                u[1] -= DT * GRAVITY
                is_blocked = (node < WALL) & (u < 0) | (node >= n - WALL) & (u > 0)
                momenta[node] = ti.select(is_blocked, 0.0, u)
            for p in x:
                corner = ti.cast(x[p] * n - 0.5, ti.i32)
                f = x[p] * n - corner
                splines = [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]
                velocity, gradient = ti.Vector.zero(ti.f32, d), ti.Matrix.zero(ti.f32, d, d)
                for offset in ti.static(ti.grouped(ti.ndrange(*[3] * d))):
                    weight = 1.0
                    for axis in ti.static(range(d)):
                        weight *= splines[offset[axis]][axis]
                    share = weight * momenta[corner + offset]
                    velocity += share
                    gradient += share.outer_product(offset - f)
                x[p], v[p], C[p] = x[p] + DT * velocity, velocity, 4 * n * gradient

        def run(steps):
            for _ in range(steps):
                step()
            ti.sync()

        return run, x.to_numpy

    return prepare
