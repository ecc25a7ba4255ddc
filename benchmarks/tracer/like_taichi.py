"""The path tracer of examples/ for Taichi or Quadrants, with their structs and random numbers."""

import math

import numpy as np
from path_tracer import BOUNCES, NEAR, QUADS, SPHERES


def prepare(ti, size, samples):
    ti.init(arch=ti.vulkan, enable_fallback=False, offline_cache=False)
    vec = ti.types.vector(3, ti.f32)
    material = ti.types.struct(colour=vec, glow=ti.f32, gloss=ti.f32)
    spheres = ti.types.struct(centre=vec, radius=ti.f32, material=material).field(
        shape=len(SPHERES)
    )
    quads = ti.types.struct(corner=vec, u=vec, v=vec, material=material).field(shape=len(QUADS))
    image = vec.field(shape=(size, size))
    for field, shapes in ((spheres, SPHERES), (quads, QUADS)):
        _fill(field, shapes)

    # The counts are arguments, as the lengths of our arrays are.
    @ti.kernel
    def render(samples: ti.i32, sphere_count: ti.i32, quad_count: ti.i32):
        for y, x in image:
            total = vec(0)
            for _sample in range(samples):
                view = vec((x + ti.random()) / size - 0.5, 0.5 - (y + ti.random()) / size, -1.25)
                origin, direction, tint = vec(0, 1, 3.5), view.normalized(), vec(1)
                for _bounce in range(BOUNCES):
                    length, normal, surface = 1e30, vec(0), material()
                    for k in range(sphere_count):
                        sphere = spheres[k]
                        offset = sphere.centre - origin
                        along = offset.dot(direction)
                        squared = sphere.radius * sphere.radius + along * along - offset.dot(offset)
                        if squared > 0:
                            t = along - ti.sqrt(squared)
                            if NEAR < t < length:
                                length, surface = t, sphere.material
                                normal = (t * direction - offset) / sphere.radius
                    for k in range(quad_count):
                        quad = quads[k]
                        across, offset = quad.u.cross(quad.v), quad.corner - origin
                        scale, twist = 1 / across.dot(direction), offset.cross(direction)
                        t = across.dot(offset) * scale
                        a, b = quad.v.dot(twist) * scale, -quad.u.dot(twist) * scale
                        if NEAR < t < length and 0 <= a <= 1 and 0 <= b <= 1:
                            length, normal, surface = t, across.normalized(), quad.material
                    if length == 1e30:
                        break
                    tint *= surface.colour
                    total += tint * surface.glow
                    z, angle = 2 * ti.random() - 1, (2 * ti.random() - 1) * math.pi
                    radius = ti.sqrt(1 - z * z)
                    if normal.dot(direction) >= 0:
                        normal = -normal
                    matt = normal + vec(radius * ti.cos(angle), radius * ti.sin(angle), z) * 0.999
                    mirrored = direction - 2 * direction.dot(normal) * normal
                    origin += length * direction
                    direction = (matt + (mirrored - matt) * surface.gloss).normalized()
            image[y, x] = total / samples

    return lambda: (render(samples, len(SPHERES), len(QUADS)), ti.sync()), image.to_numpy


def _fill(field, values):
    for name in vars(values[0]):
        column = [getattr(each, name) for each in values]
        if name == "material":
            _fill(field.material, column)
        else:
            getattr(field, name).from_numpy(np.array(column, np.float32))
