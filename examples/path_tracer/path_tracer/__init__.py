"""A path tracer of spheres and parallelograms. All but `render` also runs as plain Python."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.linalg import norm

import spvbuild as spv
from spvbuild import Array, Array2D, Vec3, f32

Vec = Vec3[f32]
BOUNCES, NEAR = 6, 1e-3


@dataclass(frozen=True)
class Material:
    colour: Vec
    glow: float = 0
    gloss: float = 0  # From matt at 0 to a mirror at 1


@dataclass
class Ray:
    origin: Vec
    direction: Vec
    length: float  # To the nearest surface found so far, which has this normal and material
    normal: Vec
    material: Material

    def scatter(self, rng):
        z, angle = rng.uniform(-1, 1), rng.uniform(-math.pi, math.pi)
        radius = math.sqrt(1 - z * z)
        normal = self.normal if self.normal @ self.direction < 0 else -self.normal
        matt = normal + Vec(radius * math.cos(angle), radius * math.sin(angle), z) * 0.999
        mirrored = self.direction - 2 * (self.direction @ normal) * normal
        self.origin = self.origin + self.length * self.direction
        direction = matt + (mirrored - matt) * self.material.gloss
        self.direction, self.length = direction / norm(direction), math.inf


@dataclass(frozen=True)
class Sphere:
    centre: Vec
    radius: float
    material: Material

    def clip(self, ray):
        offset = self.centre - ray.origin
        along = offset @ ray.direction
        squared = self.radius * self.radius + along * along - offset @ offset
        t = along - math.sqrt(squared) if squared > 0 else 0
        if NEAR < t < ray.length:
            ray.length, ray.material = t, self.material
            ray.normal = (t * ray.direction - offset) / self.radius


@dataclass(frozen=True)
class Quad:
    corner: Vec
    u: Vec
    v: Vec
    material: Material

    def clip(self, ray):
        normal, offset = np.cross(self.u, self.v), self.corner - ray.origin
        scale, twist = 1 / (normal @ ray.direction), np.cross(offset, ray.direction)
        t, a, b = normal @ offset * scale, self.v @ twist * scale, -self.u @ twist * scale
        if NEAR < t < ray.length and 0 <= a <= 1 and 0 <= b <= 1:
            ray.length, ray.normal, ray.material = t, normal / norm(normal), self.material


@dataclass
class Scene:
    spheres: Array[Sphere]
    quads: Array[Quad]

    def pixel(self, x, y, size, samples, seed):
        rng, total = spv.Random(seed, y * size + x), Vec(0)
        for _ in range(samples):
            view = Vec((x + rng.random()) / size - 0.5, 0.5 - (y + rng.random()) / size, -1.25)
            ray = Ray(Vec(0, 1, 3.5), view / norm(view), math.inf, Vec(0), Material(Vec(0)))
            tint = Vec(1)
            for _ in range(BOUNCES):
                for sphere in self.spheres:
                    sphere.clip(ray)
                for quad in self.quads:
                    quad.clip(ray)
                if ray.length == math.inf:
                    break
                tint = tint * ray.material.colour
                total = total + tint * ray.material.glow
                ray.scatter(rng)
        return total / samples

    @spv.kernel(fastmath=True)
    def render(self, image: Array2D[Vec], samples: int, seed: int = 0) -> None:
        x, y = spv.global_id.xy
        image[y, x] = self.pixel(x, y, len(image), samples, seed)


WHITE = Material(Vec(0.75))
SPHERES = [
    Sphere(Vec(-0.45, 0.4, -0.3), 0.4, Material(Vec(0.9), gloss=1)),
    Sphere(Vec(0.5, 0.35, 0.2), 0.35, Material(Vec(0.9, 0.7, 0.3), gloss=0.8)),
    Sphere(Vec(-0.1, 0.2, 0.55), 0.2, Material(Vec(0.2, 0.35, 0.8))),
]
QUADS = [
    Quad(Vec(-1, 0, -1), Vec(2, 0, 0), Vec(0, 0, 2), WHITE),
    Quad(Vec(-1, 2, -1), Vec(2, 0, 0), Vec(0, 0, 2), WHITE),
    Quad(Vec(-1, 0, -1), Vec(2, 0, 0), Vec(0, 2, 0), WHITE),
    Quad(Vec(-1, 0, -1), Vec(0, 2, 0), Vec(0, 0, 2), Material(Vec(0.75, 0.15, 0.12))),
    Quad(Vec(1, 0, -1), Vec(0, 2, 0), Vec(0, 0, 2), Material(Vec(0.15, 0.6, 0.2))),
    Quad(Vec(-0.5, 1.99, -0.5), Vec(1, 0, 0), Vec(0, 0, 1), Material(Vec(0.1), glow=50)),
]
