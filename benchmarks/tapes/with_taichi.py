"""The cases for Taichi, on fields. A sum adds to its output in the loop, as its `grad` requires."""

import taichi as ti

ti.init(arch=ti.vulkan, enable_fallback=False, offline_cache=False)
Field = ti.template()


@ti.kernel
def multiply(a: Field, b: Field, out: Field):
    for i in out:
        out[i] = a[i] * b[i]


@ti.kernel
def activation(a: Field, out: Field):
    for i in out:
        out[i] = a[i] / (1 + ti.exp(-a[i]))


@ti.kernel
def diffusion(u: Field, out: Field):
    for y, x in out:
        around = u[y, x + 1] + u[y + 2, x + 1] + u[y + 1, x] + u[y + 1, x + 2]
        out[y, x] = 0.2 * (around + u[y + 1, x + 1])


@ti.kernel
def stencil(u: Field, out: Field):
    for y, x in out:
        around = u[y, x + 1] + u[y + 2, x + 1] + u[y + 1, x] + u[y + 1, x + 2]
        out[y, x] = u[y + 1, x + 1] * (around - 4 * u[y + 1, x + 1])


@ti.kernel
def gather(table: Field, indices: Field, out: Field):
    for i in out:
        x = table[indices[i]]
        out[i] = x * x


@ti.kernel
def product(a: Field, b: Field, out: Field):
    for y, x in out:
        for k in range(a.shape[1]):
            out[y, x] += a[y, k] * b[k, x]


@ti.kernel
def n_body(points: Field, out: Field):
    for i in out:
        for j in range(points.shape[0]):
            d = ti.Vector([points[j, axis] - points[i, axis] for axis in ti.static(range(3))])
            out[i] += 1 / ti.sqrt(d.dot(d) + 0.1)


def field_of(array):
    is_float = array.dtype.kind == "f"
    field = ti.field(ti.f32 if is_float else ti.i32, array.shape, needs_grad=is_float)
    field.from_numpy(array)
    return field


def prepare(name, inputs, shape):
    if (kernel := globals().get(name)) is None:
        return None
    fields, out = list(map(field_of, inputs)), ti.field(ti.f32, shape, needs_grad=True)
    sources = [each for each in fields if each.dtype == ti.f32]

    def compute():
        if kernel in (product, n_body):
            out.fill(0)
        kernel(*fields, out)

    def forward():
        compute()
        ti.sync()

    def both():
        compute()
        out.grad.fill(1)
        for each in sources:
            each.grad.fill(0)
        kernel.grad(*fields, out)
        ti.sync()

    return forward, both, lambda: [each.grad.to_numpy() for each in sources]
