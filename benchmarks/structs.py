"""The path tracer against Taichi and Quadrants, and a struct against its scalars written out."""

import timeit
from dataclasses import dataclass

import numpy as np

import spvbuild as spv
from benchmarks.common import FOLDER, print_table, side_by_side
from benchmarks.processes import in_own_process
from spvbuild import Array, f32

CONTESTANTS = {"spvbuild": "spvbuild", "Taichi": "taichi", "Quadrants": "quadrants"}
COUNT, STEPS, ROUNDS, LAUNCHES = 1 << 16, 200, 21, 2000


@dataclass
class Field:
    pull: float
    heights: Array[f32]


@dataclass
class Ball:
    height: float
    speed: float = 0.0

    def fall(self, field):
        self.speed -= field.pull
        if self.height < 0:
            self.speed = abs(self.speed)
        self.height += self.speed


@spv.kernel
def with_structs(field: Field, steps: int) -> None:
    ball = Ball(field.heights[spv.global_id.x])
    for _ in range(steps):
        ball.fall(field)
    field.heights[spv.global_id.x] = ball.height


@spv.kernel
def written_out(pull: float, heights: Array[f32], steps: int) -> None:
    height, speed = heights[spv.global_id.x], 0.0
    for _ in range(steps):
        speed -= pull
        if height < 0:
            speed = abs(speed)
        height += speed
    heights[spv.global_id.x] = height


def against_scalars():
    start = np.random.default_rng(0).random(COUNT, np.float32)
    field, heights = Field(0.01, spv.to_device(start)), spv.to_device(start)
    launches = {
        "With structs": lambda count, steps: with_structs[count](field, steps),
        "Written out": lambda count, steps: written_out[count](0.01, heights, steps),
    }
    runs = {n: lambda f=f: (f(COUNT, STEPS), spv.synchronize()) for n, f in launches.items()}
    seconds = side_by_side(runs, ROUNDS)
    np.testing.assert_array_equal(field.heights.numpy(), heights.numpy())
    rows = []
    for name, launch in launches.items():
        queued = timeit.repeat(lambda f=launch: f(1, 1), spv.synchronize, number=LAUNCHES, repeat=7)
        rows.append(
            [name, f"{seconds[name] * 1e3:.2f} ms", f"{min(queued) / LAUNCHES * 1e6:.1f} µs"]
        )
    print_table(["Bouncing balls", "The kernel", "A queued launch"], rows)


def main():
    script = FOLDER / "tracer" / "measure.py"
    found = {name: in_own_process(script, module) for name, module in CONTESTANTS.items()}
    ours = found["spvbuild"]
    for each in found.values():  # Their random numbers differ, so only averages can agree.
        np.testing.assert_allclose(each["quarters"], ours["quarters"], rtol=0.1)
    ratios = {name: each["seconds"] / ours["seconds"] for name, each in found.items()}
    rows = [[n, f"{each['seconds'] * 1e3:.0f} ms", f"{ratios[n]:.2f}"] for n, each in found.items()]
    print_table(["Path tracer", "A picture", "Over ours"], rows)
    against_scalars()
    return [("Path tracer", min(ratios["Taichi"], ratios["Quadrants"]))]
